// plan-assign-buffers: replaces the function with kernels and a program, using storage.h's places.

#include "compiler/passes/assign_buffers.h"

#include <unordered_set>

#include "compiler/bounded_results.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/split_concats.h"
#include "compiler/passes/storage.h"
#include "compiler/sharding.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using mlir::Value;

// Makes one kernel for all fusions that compute the same and pin the same choices.
class KernelTable {
 public:
  explicit KernelTable(mlir::Operation* place_before) : builder_(place_before) {}

  plan::KernelOp For(graph::FusionOp fusion) {
    using Equivalence = mlir::OperationEquivalence;
    const auto pins = fusion->getAttrOfType<mlir::DictionaryAttr>(kPinsAttribute);
    llvm::hash_code hash(0);
    for (mlir::Operation& op : fusion.getBody().front()) {
      hash = llvm::hash_combine(
          hash, llvm::hash_combine_range(op.getOperandTypes()),
          Equivalence::computeHash(&op, Equivalence::ignoreHashValue, Equivalence::ignoreHashValue,
                                   Equivalence::IgnoreLocations));
    }
    auto& alike = by_hash_[static_cast<size_t>(hash) >> 1];
    for (plan::KernelOp kernel : alike) {
      if (fusion.getResults().empty()) break;  // An assertion's message names its own node.
      if (kernel.getScheduleAttr() == pins &&
          Equivalence::isRegionEquivalentTo(&kernel.getBody(), &fusion.getBody(),
                                            Equivalence::IgnoreLocations)) {
        return kernel;
      }
    }
    auto kernel =
        plan::KernelOp::create(builder_, fusion.getLoc(), NameFor(fusion), fusion.getKind(), pins);
    kernel.getBody().takeBody(fusion.getBody());
    return alike.emplace_back(kernel);
  }

 private:
  // After its dominant op.
  std::string NameFor(graph::FusionOp fusion) {
    mlir::Block& body = fusion.getBody().front();
    mlir::Operation* dominant = body.back().getPrevNode();
    for (mlir::Operation& op : body) {
      if (TakesEpilogue(&op) || (IsInlineReduction(&op) && !TakesEpilogue(dominant)))
        dominant = &op;
    }
    const llvm::StringRef name =
        mlir::isa<graph::FusionOp>(dominant) ? "bundle" : dominant->getName().stripDialect();
    return (name + "_" + llvm::Twine(count_++)).str();
  }

  mlir::OpBuilder builder_;
  llvm::DenseMap<size_t, llvm::SmallVector<plan::KernelOp, 1>> by_hash_;
  size_t count_ = 0;
};

// No constant can stand for an empty tensor of open shape, so its fusion gets this far.
bool IsOpenButEmpty(graph::FusionOp fusion) {
  return fusion->getNumResults() > 0 && llvm::all_of(fusion.getResults(), [](Value result) {
           return graph::IsOpen(result) && graph::ElementCount(result) == 0;
         });
}

class Planner {
 public:
  Planner(mlir::func::FuncOp function, bool is_within_kernel)
      : function_(function),
        storage_(function, is_within_kernel),
        builder_(function),
        program_(plan::ProgramOp::create(builder_, function.getLoc(), storage_.arena_bytes())),
        kernels_(program_) {}

  void Run() {
    builder_.createBlock(&program_.getSteps());
    for (mlir::BlockArgument argument : function_.getArguments()) {
      const unsigned index = argument.getArgNumber();
      auto input = plan::InputOp::create(
          builder_, argument.getLoc(),
          NameOr(function_.getArgAttr(index, graph::kNameAttribute), "input_", index),
          AsStored(graph::TypeOf(argument)),
          !!function_.getArgAttr(index, graph::kComplexAttribute),
          function_.getArgAttrOfType<mlir::IntegerAttr>(index, graph::kDonatedAttribute));
      if (const mlir::Attribute sharding = function_.getArgAttr(index, kShardingAttribute))
        input->setAttr(kShardingAttribute, sharding);
      buffers_[storage_.Input(index)] = input;
    }
    for (auto [index, type] : llvm::enumerate(function_.getResultTypes())) {
      auto output = plan::OutputOp::create(
          builder_, function_.getLoc(),
          NameOr(function_.getResultAttr(index, graph::kNameAttribute), "output_", index),
          mlir::cast<mlir::RankedTensorType>(type),
          !!function_.getResultAttr(index, graph::kComplexAttribute));
      for (const llvm::StringRef name : {kShapeFromAttribute, kShardingAttribute}) {
        if (const mlir::Attribute value = function_.getResultAttr(index, name))
          output->setAttr(name, value);
      }
      buffers_[storage_.Output(index)] = output;
    }
    for (const Storage* block : storage_.planned()) BufferOf(block);
    // The runtime checks the leading requirements before it touches any memory.
    mlir::Block& body = function_.front();
    const auto rest = llvm::find_if_not(body, llvm::IsaPred<graph::RequireOp>);
    for (mlir::Operation& op : llvm::make_range(body.begin(), rest)) Plan(&op);
    PlanCopies(function_);
    for (mlir::Operation& op : llvm::make_range(rest, body.end())) Plan(&op);
    function_.erase();
  }

 private:
  static std::string NameOr(mlir::Attribute name, const char* prefix, size_t index) {
    auto text = mlir::dyn_cast_if_present<mlir::StringAttr>(name);
    return text ? text.str() : prefix + std::to_string(index);
  }

  // Only the input of a control fusion can have a layout.
  static mlir::RankedTensorType AsStored(mlir::RankedTensorType type) {
    return graph::TensorOf(graph::PhysicalSizes(type), type.getElementType());
  }

  void PlanCopies(mlir::Operation* op) {
    const llvm::SmallVector<StorageCopy> copies = storage_.CopiesBefore(op);
    for (const StorageCopy& copy : copies) {
      if (copy.kind == StorageCopy::Kind::kAside) PlanCopy(copy, op->getLoc());
    }
    PlanAssignment(op);
    for (const StorageCopy& copy : copies) {
      if (copy.kind != StorageCopy::Kind::kAside) PlanCopy(copy, op->getLoc());
    }
  }

  void PlanCopy(const StorageCopy& copy, mlir::Location location) {
    const bool moves = copy.kind == StorageCopy::Kind::kMove;
    const Value from =
        moves ? BufferOf(copy.source) : BufferOf(copy.source, copy.destination->size);
    const Value to = BufferOf(copy.destination);
    if (moves) return void(plan::MoveOp::create(builder_, location, from, to));
    if (copy.kind == StorageCopy::Kind::kResize) plan::PlaceOp::create(builder_, location, to);
    plan::CopyOp::create(builder_, location, from, to);
  }

  // A while gives its symbols the sizes of its initial values, and then of what each turn yields.
  // A case gives its symbols the sizes that the branch yields.
  void PlanAssignment(mlir::Operation* op) {
    const bool is_yield = op->hasTrait<mlir::OpTrait::IsTerminator>();
    mlir::Operation* owner = is_yield ? op->getParentOp() : op;
    if (auto loop = mlir::dyn_cast<graph::WhileOp>(owner)) {
      if (op->getParentRegion() == &loop.getCondition()) return;
    } else if (!is_yield || !mlir::isa<graph::CaseOp>(owner)) {
      return;
    }
    Sizes symbols, sizes;
    for (auto [result, value] : llvm::zip(owner->getResults(), op->getOperands())) {
      for (auto [symbol, size] : llvm::zip(graph::SizesOf(result), graph::SizesOf(value))) {
        if (symbol == size || llvm::is_contained(symbols, symbol)) continue;
        symbols.push_back(symbol);
        sizes.push_back(size);
      }
    }
    if (!symbols.empty()) plan::AssignOp::create(builder_, owner->getLoc(), symbols, sizes);
  }

  void PlanRegions(mlir::Operation* op, mlir::Operation* step) {
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    for (auto [from, to] : llvm::zip_equal(op->getRegions(), step->getRegions())) {
      blocks_[&from.front()] = builder_.createBlock(&to);
      for (mlir::Operation& inner : from.front()) Plan(&inner);
    }
  }

  void Plan(mlir::Operation* op) {
    for (const Storage* block : storage_.PlacedBefore(op))
      plan::PlaceOp::create(builder_, op->getLoc(), BufferOf(block));
    PlanCopies(op);
    Release(storage_.ReleasedOnEntry(op), op->getLoc());
    PlanStep(op);
    Release(storage_.ReleasedAfter(op), op->getLoc());
  }

  void Release(llvm::ArrayRef<const Storage*> blocks, mlir::Location location) {
    for (const Storage* block : blocks)
      plan::ReleaseOp::create(builder_, location, BufferOf(block));
  }

  void PlanStep(mlir::Operation* op) {
    if (auto loop = mlir::dyn_cast<graph::WhileOp>(op)) {
      const Value predicate = loop.getCondition().front().back().getOperand(0);
      PlanRegions(op,
                  plan::WhileOp::create(builder_, op->getLoc(), BufferOf(storage_.Of(predicate))));
    } else if (auto counted = mlir::dyn_cast<graph::ForOp>(op)) {
      PlanRegions(op, plan::ForOp::create(builder_, op->getLoc(), counted.getTurns()));
    } else if (auto choice = mlir::dyn_cast<graph::CaseOp>(op)) {
      PlanRegions(
          op, plan::CaseOp::create(builder_, op->getLoc(), BufferOf(storage_.Of(choice.getIndex())),
                                   op->getNumRegions()));
    } else if (auto fusion = mlir::dyn_cast<graph::FusionOp>(op)) {
      if (!op->hasAttr(kOverwrittenAttribute) && !IsOpenButEmpty(fusion)) PlanLaunch(fusion);
    } else if (auto start = mlir::dyn_cast<graph::StartOp>(op)) {
      const auto sources = BuffersOf(start.getInputs());
      plan::StartOp::create(
          builder_, op->getLoc(), start.getKind(), sources, BufferOf(storage_.Of(start)),
          start.getDevices(), start.getGroupSize(),
          start.sums() ? mlir::TypeAttr::get(graph::ElementOf(start.getInputs()[0])) : nullptr);
    } else if (auto finish = mlir::dyn_cast<graph::FinishOp>(op)) {
      plan::FinishOp::create(builder_, op->getLoc(), BufferOf(storage_.Of(finish.getTransfer())),
                             BuffersOf(finish.getResults()));
    } else if (auto id = mlir::dyn_cast<graph::DeviceIdOp>(op)) {
      plan::DeviceIdOp::create(builder_, op->getLoc(), BufferOf(storage_.Of(id)));
    } else if (auto seed = mlir::dyn_cast<graph::SeedOp>(op)) {
      plan::SeedOp::create(builder_, op->getLoc(), BufferOf(storage_.Of(seed)));
    } else if (auto require = mlir::dyn_cast<graph::RequireOp>(op)) {
      plan::RequireOp::create(builder_, op->getLoc(), require.getSize(), require.getMessage());
    } else if (auto define = mlir::dyn_cast<graph::DefineSizeOp>(op)) {
      plan::DefineOp::create(builder_, op->getLoc(), define.getSymbol(),
                             BufferOf(storage_.Of(define.getValue())));
    }
  }

  // A kernel that may stop early is launched until it leaves its resume word at 0.
  void PlanLaunch(graph::FusionOp fusion) {
    // What the kernel updates in place, it finds in its result, where it may have been copied.
    llvm::SmallVector<Value> operands(fusion.getInputs());
    for (mlir::OpResult result : fusion->getResults()) {
      if (mlir::OpOperand* initial = InitialValueOf(result))
        operands[initial->getOperandNumber()] = result;
    }
    const auto inputs = BuffersOf(operands);
    const auto outputs = BuffersOf(fusion.getResults());
    plan::KernelOp kernel = kernels_.For(fusion);
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    if (kernel.getRoot()->hasAttr(kFuelAttribute)) {
      auto loop = plan::WhileOp::create(builder_, fusion.getLoc(), outputs[0]);
      builder_.createBlock(&loop.getBodySteps());
      builder_.createBlock(&loop.getCondition());
    }
    plan::LaunchOp::create(builder_, fusion.getLoc(), mlir::FlatSymbolRefAttr::get(kernel), inputs,
                           outputs, fusion.getRefusalAttr());
  }

  // A part is declared at the start of its loop.
  Value DeclarePart(const Storage* part) {
    const Value whole = BufferOf(storage_.StackOf(part));
    const auto argument = mlir::cast<mlir::BlockArgument>(part->origin);
    auto loop = mlir::cast<graph::ForOp>(argument.getOwner()->getParentOp());
    auto builder = mlir::OpBuilder::atBlockBegin(blocks_.at(argument.getOwner()));
    return plan::PartOp::create(builder, loop.getLoc(),
                                plan::BufferOfSize(loop.getContext(), part->size), whole,
                                loop.getStarts()[argument.getArgNumber()] * part->size,
                                loop.getSteps()[argument.getArgNumber()] * part->size);
  }

  Value BufferOf(const Storage* storage) {
    if (const Value known = buffers_.lookup(storage)) return known;
    const Value buffer =
        storage->kind == Storage::Kind::kPart ? DeclarePart(storage) : Declare(storage);
    return buffers_[storage] = buffer;
  }

  // Other buffers are declared outside all loops and branches, since they may be used after them.
  Value Declare(const Storage* storage) {
    Value buffer;
    const plan::BufferType type = plan::BufferOfSize(builder_.getContext(), storage->size);
    mlir::OpBuilder outside = builder_;
    if (builder_.getBlock() != program_.getBody())
      outside.setInsertionPoint(&program_.getBody()->back());
    if (storage->kind == Storage::Kind::kWeights) {
      auto constant = storage->origin.getDefiningOp<graph::ConstantOp>();
      buffer = plan::WeightsOp::create(outside, constant.getLoc(), constant.getValue());
      buffer.getDefiningOp()->setDiscardableAttrs(constant->getDiscardableAttrDictionary());
    } else if (storage->size.is_open()) {
      const auto above = llvm::map_to_vector(storage->above,
                                             [&](const Storage* below) { return BufferOf(below); });
      buffer =
          plan::BlockOp::create(outside, storage->origin.getLoc(), type, above, storage->is_late);
    } else {
      buffer = plan::SliceOp::create(outside, outside.getUnknownLoc(), type, storage->offset);
    }
    return buffer;
  }

  llvm::SmallVector<Value> BuffersOf(mlir::ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) {
      return BufferOf(storage_.Of(value), graph::StorageSize(graph::TypeOf(value)));
    });
  }

  // A reshape's size may equal its operand's only by a requirement, and a loop's state equals what
  // is copied there only by an assignment.
  Value BufferOf(const Storage* storage, Size bytes) {
    const Value buffer = BufferOf(storage);
    if (storage->size == bytes) return buffer;
    return plan::ViewOp::create(builder_, buffer.getLoc(),
                                plan::BufferOfSize(builder_.getContext(), bytes), buffer);
  }

  mlir::func::FuncOp function_;
  StorageAssignment storage_;
  mlir::OpBuilder builder_;
  plan::ProgramOp program_;
  KernelTable kernels_;
  llvm::DenseMap<const Storage*, Value> buffers_;
  llvm::DenseMap<mlir::Block*, mlir::Block*> blocks_;  // The plan's, by the graph's.
};

// Kernels rely on the requirements, so each goes right after the last definer of its symbols, or to
// the start of its block. They keep their order, and one that repeats another is dropped.
void MoveRequiresUp(mlir::Block& block) {
  // The op that the next requirement follows: at the start, and then at each definer.
  llvm::SmallVector<mlir::Operation*> anchors = {nullptr};
  llvm::DenseMap<int64_t, size_t> anchor_of_symbol;
  std::unordered_set<int64_t> required;
  for (mlir::Operation& op : llvm::make_early_inc_range(block)) {
    auto require = mlir::dyn_cast<graph::RequireOp>(op);
    if (!require) {
      const Sizes defined = graph::SymbolsDefinedBy(&op);
      for (const Size symbol : defined) anchor_of_symbol[symbol.encoded()] = anchors.size();
      if (!defined.empty()) anchors.push_back(&op);
      continue;
    }
    if (!required.insert(require.getSize().encoded()).second) {
      op.erase();
      continue;
    }
    size_t latest = 0;
    for (const Size symbol : graph::SymbolsUsedBy(&op))
      latest = std::max(latest, anchor_of_symbol.lookup(symbol.encoded()));
    mlir::Operation* next = anchors[latest] ? anchors[latest]->getNextNode() : &block.front();
    if (next != &op) op.moveBefore(next);
    anchors[latest] = &op;
  }
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  mlir::Operation* loose = nullptr;
  mlir::Operation* badly_pinned = nullptr;
  graph::ForEachBlock(function.front(), [&](mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator()) {
      if (!mlir::isa<graph::FusionOp, graph::ConstantOp, graph::StartOp, graph::FinishOp,
                     graph::DeviceIdOp, graph::SeedOp, graph::RequireOp, graph::DefineSizeOp>(op) &&
          !graph::IsControlFlow(&op) && !graph::IsView(&op)) {
        loose = &op;
      }
      if (op.hasAttr(kPinsAttribute) && !op.hasAttrOfType<mlir::DictionaryAttr>(kPinsAttribute))
        badly_pinned = &op;
    }
  });
  if (loose) return loose->emitOpError("is in no fusion: run graph-fuse first");
  if (badly_pinned)
    return badly_pinned->emitOpError() << "needs a dictionary of choices as its " << kPinsAttribute;
  graph::ForEachBlock(function.front(), MoveRequiresUp);
  ReplaceWithPlan(function, /*is_within_kernel=*/false);
  return mlir::success();
}

}  // namespace

void ReplaceWithPlan(mlir::func::FuncOp function, bool is_within_kernel) {
  Planner(function, is_within_kernel).Run();
}

Pass AssignBuffers() {
  return {"plan-assign-buffers", "Places each tensor in memory, and makes the plan", RunOn};
}

}  // namespace modelc
