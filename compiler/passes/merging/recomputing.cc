#include "compiler/passes/merging/recomputing.h"

#include <deque>

#include "compiler/indexing/contraction.h"
#include "compiler/indexing/loop_nest.h"
#include "compiler/passes/block_order.h"
#include "compiler/passes/estimates.h"
#include "compiler/passes/kernel_limits.h"
#include "compiler/passes/merging/draft.h"
#include "compiler/passes/merging/neighbours.h"
#include "compiler/passes/open_sizes.h"
#include "llvm/ADT/SetVector.h"

namespace modelc::merging {
namespace {

using graph::FusionKind;
using graph::FusionOp;
using mlir::Operation;
using mlir::Value;

// A prologue's loads keep the threads waiting, where plain copies go on by themselves.
constexpr double kPrologueSlowdown = 1.1;
// The share of a tensor's bytes that is allowed for the vectors that scale and shift it.
constexpr double kLittle = 0.1;

// The value, and those in its block that it is computed from. The search ends at `stops`.
llvm::SetVector<Value> ConeOf(Value value, mlir::ValueRange stops = {}) {
  llvm::SetVector<Value> cone;
  cone.insert(value);
  for (size_t i = 0; i < cone.size(); ++i) {
    if (cone[i].getDefiningOp() && !llvm::is_contained(stops, cone[i]))
      cone.insert_range(cone[i].getDefiningOp()->getOperands());
  }
  return cone;
}

// A prologue or an epilogue computes even a broadcast value again for every vector.
double CostOfElement(const llvm::SetVector<Value>& cone) {
  double cost = 0;
  for (Value value : cone) {
    if (auto op = value.getDefiningOp<graph::Elementwise>()) cost += ElementCost(op);
  }
  return cost;
}

// The arithmetic of a contraction's products and its prologues, which compute each element of an
// operand again for every tap and for every tile of the other operand.
double ContractionWork(Operation* op, const Costs& costs) {
  const Contraction contraction(op);
  const double products = FlopsOf(op) / 2;
  double work = CostOfArithmetic(op, costs);

  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  for (auto [operand, point] :
       {std::pair(contraction.a, points.a), std::pair(contraction.b, points.b)}) {
    if (!operand.getDefiningOp()) continue;
    int64_t other_lines = 1;
    for (auto [axis, size] : llvm::zip(axes, contraction.sizes)) {
      auto uses_axis = [&](const Index& index) { return index.DependsOn(axis.AsAtom()); };
      if (size != 1 && llvm::none_of(point, uses_axis)) other_lines *= size.typical();
    }
    double each = costs.per_load / 2;  // It passes through registers.
    each += CostOfElement(ConeOf(operand));
    work += each * products / other_lines * llvm::divideCeil(other_lines, costs.prologue_lines);
  }
  return work;
}

// The two overlap, but not perfectly.
struct Phase {
  double Time() const {
    constexpr double kExposed = 0.125;
    return std::max(memory, arithmetic) + kExposed * std::min(memory, arithmetic);
  }

  double memory = 0, arithmetic = 0;
};

double TimeOf(mlir::Block& body, const Costs& costs) {
  const llvm::SmallVector<Operation*, 2> contractions = ContractionsIn(body);
  const auto products =
      llvm::map_to_vector(contractions, [](Operation* op) -> Value { return op->getResult(0); });
  Phase main, epilogue;
  llvm::SetVector<Value> after;
  for (Value result : body.back().getOperands()) {
    after.insert_range(ConeOf(result, products));
    epilogue.memory += BytesOf(result) * costs.per_byte;
  }
  for (Value argument : body.getArguments())
    (after.contains(argument) ? epilogue : main).memory += BytesOf(argument) * costs.per_byte;
  if (contractions.empty())
    return Phase{epilogue.memory, TotalCost(body)}.Time() + CostOfLaunch(costs);

  epilogue.arithmetic = CostOfElement(after) * graph::TypicalCountOf(DomainOf(body));
  for (Operation* op : contractions) {
    main.arithmetic += ContractionWork(op, costs);
    if (!llvm::all_of(op->getOperands(), llvm::IsaPred<mlir::BlockArgument>))
      main.memory *= kPrologueSlowdown;
  }
  // A tile's epilogue follows its products, but about half of it overlaps those of another tile.
  const Phase both{main.memory + epilogue.memory, main.arithmetic + epilogue.arithmetic};
  return (both.Time() + main.Time() + epilogue.Time()) / 2 + CostOfLaunch(costs);
}

// Whether a tensor of the fusion grows faster with the open sizes than `value` does. The fusion
// might then compute each element of that far more often than the typical sizes show.
bool Outgrows(FusionOp fusion, Value value) {
  constexpr double kSlack = 2;  // A stride or a padding changes the growth a little.
  const double growth = kSlack * GrowthOf(graph::ElementCount(value));
  return llvm::any_of(fusion.getBody().front().without_terminator(), [&](Operation& op) {
    return GrowthOf(graph::ElementCount(DomainOf(&op))) > growth;
  });
}

// Whether the fusion's emitter takes the operand from the element emitter, or from a prologue.
bool CanCompute(mlir::OpOperand& use, const Costs& costs) {
  auto reader = mlir::dyn_cast<FusionOp>(use.getOwner());
  if (!reader || reader->getNumResults() == 0 ||
      reader.getBody().front().getOperations().size() > kMostOps || Outgrows(reader, use.get())) {
    return false;
  }
  if (reader.getKind() != FusionKind::kContraction)
    return reader.getKind() == FusionKind::kLoop || reader.getKind() == FusionKind::kReduction;
  return costs.prologue_lines > 0 ||
         llvm::none_of(reader.getBody().getArgument(use.getOperandNumber()).getUses(),
                       IsReadFromMemory);
}

// Whether something reads the value at `reader`, or after it. One with many uses is taken to be.
bool IsAliveAt(Value value, Operation* reader, BlockOrder& order) {
  Value source = graph::ViewedValue(value);
  if (!source.getDefiningOp<FusionOp>() || source.getParentBlock() != reader->getBlock() ||
      HasManyUses(source))
    return true;
  return llvm::any_of(UsesThroughViews(source), [&](mlir::OpOperand* use) {
    return !order.IsBefore(reader->getBlock()->findAncestorOpInBlock(*use->getOwner()), reader);
  });
}

// Erases the views of the value that nothing reads any more.
void EraseUnusedViews(Value value, BlockOrder& order) {
  for (Operation* view : llvm::to_vector(value.getUsers())) {
    if (!graph::IsView(view)) continue;
    EraseUnusedViews(view->getResult(0), order);
    if (view->use_empty()) order.Erase(view);
  }
}

// A fusion that reads the result, as it would be if it computed that for itself.
struct Reader {
  explicit Reader(FusionOp fusion) : fusion(fusion), draft(fusion.getContext()) {}

  FusionOp fusion;
  Draft draft;
  double saved = 0;      // Its time now, less its time then.
  double prolonged = 0;  // The bytes of its new inputs that would have to be kept for it.
};

// Weighs one result of a fusion.
class Recomputer {
 public:
  Recomputer(mlir::OpResult result, const Costs& costs, BlockOrder& order)
      : result_(result),
        costs_(costs),
        order_(order),
        fusion_(mlir::cast<FusionOp>(result.getOwner())),
        body_(fusion_.getBody().front()),
        remainder_(fusion_.getContext()) {
    for (Value other : fusion_.getResults()) {
      if (other != result) others_.push_back(other);
    }
    // The result that takes the root's place cannot be a summary.
    llvm::stable_sort(others_, [](Value a, Value b) { return LargeCountOf(a) > LargeCountOf(b); });
  }

  // Gives the fusion itself if the result is still stored. If not, gives the fusion that replaces
  // it for its other results, or null if it has none.
  FusionOp Run() {
    if (!IsPortable() || !DraftReaders()) return fusion_;
    if (!ShouldDrop()) {
      // A reader that loads all the inputs anyway may still gain.
      for (Reader& reader : llvm::reverse(readers_)) {
        if (reader.saved > 0 && reader.prolonged <= kLittle * BytesOf(result_)) Commit(reader);
      }
      EraseUnusedViews(result_, order_);
      return fusion_;
    }
    // From last to first, since the draft of one reader may read the results of an earlier one.
    for (Reader& reader : llvm::reverse(readers_)) Commit(reader);
    EraseUnusedViews(result_, order_);
    FusionOp rest = others_.empty()
                        ? nullptr
                        : remainder_.Commit(fusion_, fusion_.getLoc(), fusion_.getRefusalAttr());
    order_.Erase(fusion_);
    return rest;
  }

 private:
  Value InnerOf(Value result) {
    return body_.back().getOperand(mlir::cast<mlir::OpResult>(result).getResultNumber());
  }

  // Whether a reader can compute the result in the order of its own loops, from the fusion's inputs
  // and its other results.
  bool IsPortable() {
    constexpr double kTransposes =
        2;  // The ElementCost of a move that changes the minor dimension is more.
    const auto stops = llvm::map_to_vector(others_, [&](Value other) { return InnerOf(other); });
    auto is_portable = [&](Value value) {
      Operation* op = value.getDefiningOp();
      return !op || llvm::is_contained(stops, value) ||
             (IsMove(op) && ElementCost(op) < kTransposes) ||
             mlir::isa<graph::Elementwise, graph::BroadcastOp, graph::ConstantOp, graph::IotaOp,
                       graph::SizeOp>(op);
    };
    return !llvm::is_contained(stops, InnerOf(result_)) &&
           llvm::all_of(ConeOf(InnerOf(result_), stops), is_portable) &&
           !ReadsUpdatedInput(fusion_);
  }

  // Drafts those readers that could compute the result, in order. It gives up if they are many.
  bool DraftReaders() {
    constexpr size_t kMostReaders = 6;
    llvm::SmallSetVector<Operation*, kMostReaders> all, unable;
    for (mlir::OpOperand* use : UsesThroughViews(result_)) {
      all.insert(use->getOwner());
      if (use->getOwner()->getBlock() != fusion_->getBlock() || !CanCompute(*use, costs_))
        unable.insert(use->getOwner());
      if (all.size() > kMostReaders) return false;
    }
    all.set_subtract(unable);
    has_other_readers_ = !unable.empty();
    auto able = all.takeVector();
    order_.Sort(able);

    for (Operation* op : able) {
      Reader& reader = readers_.emplace_back(mlir::cast<FusionOp>(op));
      for (Value other : others_) reader.draft.Keep(other);
      reader.draft.Add(fusion_, result_);
      reader.draft.Add(reader.fusion);
      reader.saved =
          TimeOf(reader.fusion.getBody().front(), costs_) -
          TimeOf(reader.draft.Finish(llvm::to_vector_of<Value>(op->getResults())), costs_);
      if (reader.draft.inputs().size() + op->getNumResults() > kMostKernelBuffers) return false;
      for (Value input : reader.draft.inputs())
        reader.prolonged += IsAliveAt(input, op, order_) ? 0 : BytesOf(input);
    }
    return !readers_.empty();
  }

  // Whether it pays not to store the result at all.
  bool ShouldDrop() {
    // Inputs that live much longer must take no more memory than the result did.
    const Reader& last = readers_.back();
    if (has_other_readers_ ||
        (last.prolonged > (1 + kLittle) * BytesOf(result_) && !IsSoonAfter(last.fusion, fusion_))) {
      return false;
    }
    double saved = TimeOf(body_, costs_);
    for (const Reader& reader : readers_) saved += reader.saved;
    if (others_.empty()) return saved > 0;

    remainder_.Add(fusion_);
    mlir::Block& rest = remainder_.Finish(others_);
    const auto contractions = ContractionsIn(rest);
    return contractions.size() == ContractionsIn(body_).size() &&
           graph::ElementCount(others_[0]) == graph::ElementCount(result_) &&
           (contractions.empty() || EpiloguePath(contractions[0]->getResult(0))) &&
           saved > TimeOf(rest, costs_);
  }

  void Commit(Reader& reader) {
    const mlir::Location location =
        mlir::Builder(fusion_).getFusedLoc({fusion_.getLoc(), reader.fusion.getLoc()});
    reader.draft.Commit(reader.fusion, location, reader.fusion.getRefusalAttr());
    order_.Erase(reader.fusion);
  }

  Value result_;
  const Costs& costs_;
  BlockOrder& order_;
  FusionOp fusion_;
  mlir::Block& body_;
  llvm::SmallVector<Value> others_;  // The fusion's other results.
  Draft remainder_;                  // Of a fusion that has only those.
  std::deque<Reader> readers_;
  bool has_other_readers_ = false;
};

}  // namespace

void RecomputeInReaders(mlir::Block& block, const Costs& costs) {
  // From last to first, so that a tensor's readers have their final form when it is weighed. Only
  // the current fusion and later ones are replaced.
  const auto fusions = llvm::to_vector(block.getOps<FusionOp>());
  BlockOrder order;
  for (FusionOp fusion : llvm::reverse(fusions)) {
    if (fusion.getKind() != FusionKind::kLoop && fusion.getKind() != FusionKind::kContraction)
      continue;
    for (unsigned number = 0; fusion && number < fusion->getNumResults();) {
      const unsigned results = fusion->getNumResults();
      fusion = Recomputer(fusion->getResult(number), costs, order).Run();
      number = fusion && fusion->getNumResults() == results ? number + 1 : 0;
    }
  }
}

}  // namespace modelc::merging
