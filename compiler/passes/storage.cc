// Time is counted in *steps*: one for each op, in order, with those of a loop or a branch nested
// inside its own. A storage is alive from its `first` step to its `last`.
//
// A *place* is the storage to which a block must deliver one of its results. Its *occupant* is the
// argument that is there when the block starts, and that result is the argument's *successor*. In
//
//   while (x) { t = f(x);  y = g(t);  yield y }
//
// x occupies the loop's state, and is dead once f has run. So y gets the state as its *home*, and g
// writes it there. If g read x at other positions too, y would be a temporary, copied at the end.

#include "compiler/passes/storage.h"

#include "compiler/indexing/access.h"
#include "dialects/assertion.h"
#include "dialects/graph/layout.h"
#include "dialects/graph/symbols.h"
#include "runtime/artifact/format.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;
using Kind = Storage::Kind;

bool IsCondition(mlir::Region& region) {
  return mlir::isa<graph::WhileOp>(region.getParentOp()) && region.getRegionNumber() == 0;
}

// Whether a counted loop yields one of its arguments to a part that it never reads, as a gradient
// stacks each turn's state. That is copied first, so that the next state can take its place.
bool IsCopiedFirst(mlir::OpOperand& use) {
  mlir::Block& block = *use.getOwner()->getBlock();
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(use.get());
  if (use.getOwner() != &block.back() || !mlir::isa<graph::ForOp>(block.getParentOp()) ||
      !argument || argument.getOwner() != &block) {
    return false;
  }
  const Value part = block.getArgument(use.getOperandNumber());
  return graph::StackOf(part) && part.use_empty();
}

// Whether the operand is a stack that a loop reads in every turn.
bool IsReadThroughout(mlir::OpOperand& operand) {
  return mlir::isa<graph::ForOp>(operand.getOwner()) &&
         operand.getOperandNumber() >= operand.getOwner()->getNumResults();
}

// Whether the op gives one of the size's symbols its value.
bool Decides(Operation* op, Size size) {
  Sizes symbols;
  size.AddSymbolsTo(symbols);
  return !symbols.empty() && llvm::any_of(graph::SymbolsDefinedBy(op), [&](Size defined) {
    return llvm::is_contained(symbols, defined);
  });
}

// What a function requires of its inputs' shapes is checked before the run starts.
bool MayReject(Operation* op) {
  if (auto require = mlir::dyn_cast<graph::RequireOp>(op))
    return !mlir::isa<mlir::func::FuncOp>(op->getParentOp()) ||
           graph::IsComputed(require.getSize());
  return mlir::isa<graph::AssertOp>(op) || !graph::SymbolsDefinedBy(op).empty();
}

}  // namespace

mlir::OpOperand* InitialValueOf(mlir::OpResult result) {
  Operation* op = result.getOwner();
  if (graph::IsControlFlow(op)) return InitialStateOf(result);
  std::optional<unsigned> operand;
  if (mlir::isa<graph::ScatterOp>(op)) operand = result.getResultNumber();
  if (mlir::isa<graph::FusionOp>(op))
    operand = InitialValueOf(op->getRegion(0).front(), result.getResultNumber());
  return operand ? &op->getOpOperand(*operand) : nullptr;
}

std::optional<unsigned> SuccessorOf(mlir::BlockArgument argument) {
  Operation* owner = argument.getOwner()->getParentOp();
  if (graph::IsControlFlow(owner)) {
    const bool is_state = !IsCondition(*argument.getParentRegion()) &&
                          argument.getArgNumber() < owner->getNumResults();
    return is_state ? std::optional(argument.getArgNumber()) : std::nullopt;
  }
  const auto result = mlir::cast<mlir::func::FuncOp>(owner).getArgAttrOfType<mlir::IntegerAttr>(
      argument.getArgNumber(), graph::kDonatedAttribute);
  return result ? std::optional<unsigned>(result.getInt()) : std::nullopt;
}

llvm::SmallVector<Value> InputsKeptBy(Operation* op) {
  auto function = mlir::dyn_cast<mlir::func::FuncOp>(op->getParentOp());
  auto stop = [](Operation* inner) {
    return MayReject(inner) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  if (!function || !op->walk(stop).wasInterrupted()) return {};
  llvm::SmallVector<Value> donated;
  llvm::copy_if(function.getArguments(), std::back_inserter(donated),
                [](mlir::BlockArgument input) { return SuccessorOf(input).has_value(); });
  return donated;
}

StorageAssignment::StorageAssignment(mlir::func::FuncOp function, bool is_within_kernel)
    : is_within_kernel_(is_within_kernel) {
  mlir::Block& block = function.front();
  int64_t steps = 1;  // Step 0 is the call, at which the inputs and the outputs come to life.
  Survey(block, steps);
  for (Value result : block.back().getOperands()) outputs_.push_back(Add(Kind::kOutput, result, 0));
  for (mlir::BlockArgument argument : block.getArguments()) {
    storage_[argument] = inputs_.emplace_back(Add(Kind::kInput, argument, 0));
    // A donated input starts out in its output's memory. The executor skips this copy if the caller
    // gives both the same memory.
    if (const std::optional<unsigned> output = SuccessorOf(argument)) {
      storage_[argument] = Add(Kind::kArgument, argument, 0, outputs_[*output]);
      copies_[function].push_back({inputs_.back(), outputs_[*output]});
    }
  }
  for (Operation& op : block.without_terminator()) {
    Visit(&op);
    for (Value input : InputsKeptBy(&op))
      storage_[input]->last = std::max(storage_[input]->last, spans_.lookup(&op).end);
  }
  Deliver(block, outputs_);
  Pack();
}

// Only the temporaries that found no home need memory.
void StorageAssignment::Pack() {
  std::vector<ArenaBlock*> fixed, planned, late;
  for (Storage& storage : storages_) {
    if (storage.kind != Kind::kTemporary || storage.home) continue;
    (storage.is_late ? late : storage.size.is_open() ? planned : fixed).push_back(&storage);
    if (!storage.is_late) continue;
    born_[storage.first].push_back(&storage);
    dying_[storage.last].push_back(&storage);
  }
  arena_bytes_ = PackArena(fixed, format::kBufferAlignment);
  typical_bytes_ = arena_bytes_ + PackArena(planned, format::kBufferAlignment) +
                   PackArena(late, format::kBufferAlignment);

  // Open temporaries keep the order that they have at their typical sizes.
  llvm::stable_sort(planned, [](auto* a, auto* b) { return a->offset < b->offset; });
  for (auto [block, below] : llvm::zip_equal(planned, BlocksBelow(planned))) {
    auto* storage = static_cast<Storage*>(block);
    for (const size_t position : below) storage->above.push_back(planned_[position]);
    planned_.push_back(storage);
  }
}

// The storage that owns the bytes.
const Storage* StorageAssignment::Resolve(const Storage* storage) {
  MODELC_ASSERT(storage && "every value has been given a storage");
  while (storage->home) storage = storage->home;
  return storage;
}

const Storage* StorageAssignment::StackOf(const Storage* part) const {
  const auto argument = mlir::cast<mlir::BlockArgument>(part->origin);
  Operation* loop = argument.getOwner()->getParentOp();
  const unsigned number = argument.getArgNumber();
  return Of(number < loop->getNumResults() ? loop->getResult(number) : loop->getOperand(number));
}

// A copy is noted wherever one might be needed, before homes are known. Those whose two ends have
// turned out to be the same memory are dropped here.
llvm::SmallVector<StorageCopy> StorageAssignment::CopiesBefore(Operation* op) const {
  llvm::SmallVector<StorageCopy> copies;
  for (auto [source, destination, kind] : copies_.lookup(op)) {
    if (Resolve(source) != Resolve(destination) && source->size != 0)
      copies.push_back({Resolve(source), Resolve(destination), kind});
  }
  for (StorageCopy& copy : copies) {
    auto has_source = [&](const StorageCopy& other) { return other.source == copy.source; };
    if (copy.kind == StorageCopy::Kind::kResize && copy.destination->kind == Kind::kTemporary &&
        llvm::is_contained(dying_.lookup(spans_.lookup(op).begin), copy.source) &&
        llvm::count_if(copies, has_source) == 1) {
      copy.kind = StorageCopy::Kind::kMove;
    }
  }
  return copies;
}

// What the op itself sizes is placed by the copies into it.
llvm::SmallVector<const Storage*> StorageAssignment::PlacedBefore(Operation* op) const {
  llvm::SmallVector<const Storage*> born = born_.lookup(spans_.lookup(op).begin);
  llvm::erase_if(born, [&](const Storage* storage) { return Decides(op, storage->size); });
  return born;
}

llvm::SmallVector<const Storage*> StorageAssignment::ReleasedOnEntry(Operation* op) const {
  const auto [begin, end] = spans_.lookup(op);
  return begin == end ? llvm::SmallVector<const Storage*>() : dying_.lookup(begin);
}

llvm::SmallVector<const Storage*> StorageAssignment::ReleasedAfter(Operation* op) const {
  return dying_.lookup(spans_.lookup(op).end);
}

// Numbers the steps of the block from `step` on, and notes which values are successors.
void StorageAssignment::Survey(mlir::Block& block, int64_t& step) {
  for (mlir::BlockArgument argument : block.getArguments()) {
    if (const std::optional<unsigned> result = SuccessorOf(argument)) {
      successors_.insert(graph::ViewedValue(block.back().getOperand(*result)));
    }
  }
  for (Operation& op : block) {
    const int64_t begin = step++;
    if (graph::IsControlFlow(&op)) {
      for (mlir::Region& region : op.getRegions()) Survey(region.front(), step);
      ++step;  // Its end, which what is used inside has to live until.
    }
    spans_[&op] = {begin, step - 1};
  }
}

// A new storage, alive from `step` until the last use of the value.
Storage* StorageAssignment::Add(Kind kind, Value value, int64_t step, Storage* home) {
  const Size size = graph::StorageSize(graph::TypeOf(value));
  // A kernel is given all its symbols when it starts.
  const bool is_late = !is_within_kernel_ && graph::IsComputed(size);
  const int64_t last = kind == Kind::kWeights ? step : std::max(step, LastUse(value));
  return &storages_.emplace_back(ArenaBlock{size.typical(), step, last}, kind, value, size, is_late,
                                 home);
}

int64_t StorageAssignment::LastUse(Value value) const {
  int64_t last = value.getDefiningOp() ? spans_.lookup(value.getDefiningOp()).end : 0;
  for (mlir::OpOperand& use : value.getUses()) {
    if (IsCopiedFirst(use)) continue;
    Operation* user = use.getOwner();
    // A use inside a loop may come again, until the loop ends.
    Operation* outer = value.getParentBlock()->findAncestorOpInBlock(*user);
    const bool is_once = outer == user && !IsReadThroughout(use);
    last = std::max(last, is_once ? spans_.lookup(user).begin : spans_.lookup(outer).end);
    if (graph::IsView(user)) last = std::max(last, LastUse(user->getResult(0)));
  }
  return last;
}

// Gives a storage to each result of the op, and to every value inside a loop or a branch.
void StorageAssignment::Visit(Operation* op) {
  if (graph::IsView(op)) {
    Storage* viewed = storage_.lookup(op->getOperand(0));
    storage_[op->getResult(0)] = viewed;
    return;
  }
  llvm::SmallVector<Storage*> results;
  for (mlir::OpResult result : op->getResults()) {
    results.push_back(StorageFor(result, results));
    if (mlir::OpOperand* initial = InitialValueOf(result)) {
      copies_[op].push_back(CopyTo(storage_.lookup(initial->get()), results.back(), op));
    }
    storage_[result] = results.back();
  }
  if (graph::IsControlFlow(op)) VisitRegions(op, results);
}

// The state lives in the results, so the arguments of all the regions have those as homes.
void StorageAssignment::VisitRegions(Operation* op, llvm::ArrayRef<Storage*> results) {
  const int64_t step = spans_.lookup(op).begin;
  llvm::SmallVector<Storage*> places(results);
  for (mlir::Region& region : op->getRegions()) {
    for (mlir::BlockArgument argument : region.getArguments()) {
      Storage* part = graph::StackOf(argument) ? Add(Kind::kPart, argument, step) : nullptr;
      const unsigned number = argument.getArgNumber();
      if (number >= results.size()) {
        storage_[argument] = part ? part : storage_.lookup(op->getOperand(number));
        continue;
      }
      if (part) places[number] = part;
      storage_[argument] = Add(Kind::kArgument, argument, step, places[number]);
    }
    for (Operation& inner : region.front().without_terminator()) Visit(&inner);
    if (!IsCondition(region)) Deliver(region.front(), places);
  }
}

// The storage of an operand that dies at this op, if the result may take it over, or else a new
// one. `taken` are those of the op's earlier results.
Storage* StorageAssignment::StorageFor(mlir::OpResult result, llvm::ArrayRef<Storage*> taken) {
  Operation* op = result.getOwner();
  const int64_t step = spans_.lookup(op).begin;
  mlir::OpOperand* initial = InitialValueOf(result);
  for (Value operand : op->getOperands()) {
    // A result that must start as a certain operand can only take that one over.
    if (initial && operand != initial->get()) continue;
    // A successor stays out of older temporaries. It would inherit their first step, at which its
    // place is still occupied, and so could not be computed there.
    if (!initial && (is_within_kernel_ || successors_.contains(result))) continue;
    Storage* old = storage_.lookup(operand);
    if (old->kind == Kind::kTemporary && old->last == step && !llvm::is_contained(taken, old) &&
        MayReplace(old, result)) {
      old->last = LastUse(result);
      return old;
    }
  }
  return Add(mlir::isa<graph::ConstantOp>(op) ? Kind::kWeights : Kind::kTemporary, result, step);
}

// Whether the op may write `result` into `old` while it reads the operands that are there.
bool StorageAssignment::MayReplace(const Storage* old, mlir::OpResult result) const {
  Operation* op = result.getOwner();
  if (old->size != graph::StorageSize(graph::TypeOf(result))) return false;
  return llvm::all_of(op->getOpOperands(), [&](mlir::OpOperand& operand) {
    if (storage_.lookup(operand.get()) != old) return true;
    if (graph::IsControlFlow(op)) return &operand == InitialValueOf(result);
    auto fusion = mlir::dyn_cast<graph::FusionOp>(op);
    if (!fusion) return false;
    if (is_within_kernel_ && fusion.getKind() != graph::FusionKind::kLoop &&
        !InitialValueOf(result))
      return false;
    return MayOverwrite(op->getRegion(0).front(), operand.getOperandNumber(),
                        result.getResultNumber());
  });
}

// Gets each result of the block to its place: by making that its home, or else by a copy just
// before the terminator.
void StorageAssignment::Deliver(mlir::Block& block, llvm::ArrayRef<Storage*> places) {
  Operation* terminator = &block.back();
  llvm::SmallVector<const Storage*> occupants(places.size());
  for (mlir::BlockArgument argument : block.getArguments()) {
    if (const std::optional<unsigned> place = SuccessorOf(argument))
      occupants[*place] = storage_.lookup(argument);
  }
  // Whether the occupant is out of the way by the time that `source` is first written.
  auto has_left = [&](const Storage* occupant, const Storage* source) {
    if (!occupant || occupant->last < source->first) return true;
    return occupant->last == source->first &&
           MayReplace(occupant, mlir::cast<mlir::OpResult>(source->origin));
  };
  llvm::SmallVector<StorageCopy> last_copies;
  for (auto [use, place, occupant] :
       llvm::zip_equal(terminator->getOpOperands(), places, occupants)) {
    Storage* source = storage_.lookup(use.get());
    if (IsCopiedFirst(use)) {
      auto& first_copies = copies_[&block.front()];
      first_copies.insert(first_copies.begin(), {source, place});
      continue;
    }
    const bool is_homeless_temporary = source->kind == Kind::kTemporary && !source->home &&
                                       source->origin.getParentBlock() == &block;
    const bool has_room =
        CopyTo(source, place, block.getParentOp()).kind == StorageCopy::Kind::kPlain &&
        source->size == place->size;
    if (is_homeless_temporary && has_room && has_left(occupant, source)) source->home = place;
    // Arguments may swap places, as in `yield y, x`, where the first copy would destroy the source
    // of the second. So an argument that moves is set aside before any place is written.
    if (source != occupant && source->kind == Kind::kArgument &&
        source->origin.getParentBlock() == &block) {
      const int64_t step = spans_.lookup(terminator).begin;
      Storage* aside =
          &storages_.emplace_back(ArenaBlock{source->bytes, step, step}, Kind::kTemporary,
                                  source->origin, source->size, source->is_late);
      copies_[terminator].push_back({source, aside, StorageCopy::Kind::kAside});
      source = aside;
    }
    last_copies.push_back(CopyTo(source, place, block.getParentOp()));
  }
  copies_[terminator].append(last_copies);
}

// A late output gets its memory only at the end, when its whole shape is known.
StorageCopy StorageAssignment::CopyTo(const Storage* source, const Storage* place,
                                      Operation* owner) const {
  const bool resizes =
      place->is_late && (place->kind == Kind::kOutput ||
                         (source->size != place->size && Decides(owner, place->size)));
  return {source, place, resizes ? StorageCopy::Kind::kResize : StorageCopy::Kind::kPlain};
}

}  // namespace modelc
