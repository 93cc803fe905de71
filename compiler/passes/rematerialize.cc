// graph-rematerialize: computes a tensor again instead of keeping it across the peak of memory.
//
// A training step keeps its activations from the forward pass to the backward pass. If h below is
// cheap and x is kept anyway, a clone of its fusion makes it again just before its later reader:
//
//   h = norm(x);  f(h);  ...  g(h, x)   →   h = norm(x);  f(h);  ...  h' = norm(x);  g(h', x)
//
// The clone is exact, so it becomes the same kernel and gives the same bits. What is cheap is
// always recomputed if the arena is large. If the program would still not fit the device, anything
// is.

#include "compiler/passes/estimates.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/recomputation.h"
#include "compiler/passes/storage.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

// A smaller arena is not worth any time.
constexpr int64_t kLargeArena = 128 << 20;
// At most 2% more time, and each 1% of it must free 4% of the peak.
constexpr RecomputationGoal kWhatIsCheap{.share_of_time = 0.02, .least_return = 4};
// Cheap clones are given up unless the arena shrinks by this share.
constexpr double kLeastSaving = 0.03;
// Packing leaves holes in the arena, and an op gets one clone at a time. So fitting takes rounds.
constexpr int kMostRounds = 12;

// Makes the readers of `original` and of its views read `clone` instead, from `tick` on.
void Redirect(Value original, Value clone, size_t tick,
              const llvm::DenseMap<Operation*, size_t>& ticks) {
  for (mlir::OpOperand& use : llvm::make_early_inc_range(original.getUses())) {
    Operation* reader = original.getParentBlock()->findAncestorOpInBlock(*use.getOwner());
    if (graph::IsView(reader)) {
      Operation* view = reader->clone();
      view->setOperand(0, clone);
      // An open view stays after the definitions of its symbols.
      Operation* place = clone.getDefiningOp();
      if (graph::IsOpen(view->getResult(0)) && place->isBeforeInBlock(reader)) place = reader;
      clone.getParentBlock()->getOperations().insertAfter(place->getIterator(), view);
      Redirect(reader->getResult(0), view->getResult(0), tick, ticks);
    } else if (ticks.at(reader) >= tick) {
      use.set(clone);
    }
  }
}

void InsertClones(const Lifetimes& lifetimes) {
  llvm::DenseMap<Operation*, size_t> ticks;
  llvm::SmallVector<std::pair<Operation*, Operation*>> clones;
  for (auto [position, node] : llvm::enumerate(lifetimes.nodes())) {
    ticks[node.op] = Lifetimes::TickOfOp(position);
    if (!node.clone_before) continue;
    mlir::OpBuilder builder(lifetimes.nodes()[*node.clone_before].op);
    node.op->setAttr(kRecomputedAttribute, builder.getUnitAttr());
    clones.emplace_back(node.op, builder.clone(*node.op));
    ticks[clones.back().second] = Lifetimes::TickOfClones(*node.clone_before);
  }
  for (auto [original, clone] : clones) {
    for (auto [from, to] : llvm::zip(original->getResults(), clone->getResults()))
      Redirect(from, to, ticks.at(clone), ticks);
  }
}

// Whether it found any clones.
bool Recompute(const Lifetimes& lifetimes, const RecomputationGoal& goal, const Costs& costs) {
  const std::optional<Lifetimes> chosen = ChooseClones(lifetimes, goal, costs);
  if (!chosen) return false;
  mlir::Block& block = *lifetimes.nodes().back().op->getBlock();
  InsertClones(*chosen);
  EraseDeadOps(block);
  return true;
}

int64_t ArenaBytes(FuncOp function) { return StorageAssignment(function).typical_bytes(); }

void RecomputeWhatIsCheap(FuncOp function, const Costs& costs) {
  if (Lifetimes(function.front()).peak() < kLargeArena) return;
  const mlir::OwningOpRef<FuncOp> original = function.clone();
  bool changed = false;
  graph::ForEachBlock(function.front(), [&](mlir::Block& block) {
    const Lifetimes lifetimes(block);
    changed |= lifetimes.peak() >= kLargeArena && Recompute(lifetimes, kWhatIsCheap, costs);
  });
  if (changed && ArenaBytes(function) > (1 - kLeastSaving) * ArenaBytes(*original))
    function.getBody().takeBody(FuncOp(*original).getBody());
}

// Of the inputs, the outputs and the weights. A donated input shares the memory of its output.
int64_t BytesBesideArena(FuncOp function) {
  int64_t bytes = 0;
  for (mlir::BlockArgument input : function.getArguments())
    bytes += SuccessorOf(input) ? 0 : BytesOf(input);
  for (Value output : function.front().back().getOperands()) bytes += BytesOf(output);
  graph::ForEachBlock(function.front(), [&](mlir::Block& block) {
    for (graph::ConstantOp weights : block.getOps<graph::ConstantOp>()) bytes += BytesOf(weights);
  });
  return bytes;
}

// Tries to take `excess` bytes off the block's peak, or off that of the loop or the branch in which
// the peak lies. Gives false if nothing helps.
bool LowerPeak(mlir::Block& block, int64_t excess, const Costs& costs) {
  const Lifetimes lifetimes(block);
  if (Operation* op = lifetimes.OpAtPeak(); graph::IsControlFlow(op)) {
    auto peak_of = [](mlir::Region& region) { return Lifetimes(region.front()).peak(); };
    const llvm::MutableArrayRef<mlir::Region> regions = op->getRegions();
    if (LowerPeak(std::ranges::max_element(regions, {}, peak_of)->front(), excess, costs))
      return true;
  }
  return Recompute(lifetimes, {.peak = std::max<int64_t>(lifetimes.peak() - excess, 0)}, costs);
}

void RecomputeUntilItFits(FuncOp function, int64_t memory_bytes, const Costs& costs) {
  const int64_t room = memory_bytes - BytesBesideArena(function);
  if (room <= 0) return;
  for (int round = 0; round < kMostRounds; ++round) {
    const int64_t excess = ArenaBytes(function) - room;
    // Later rounds aim lower, in case holes swallow what they free.
    if (excess <= 0 || !LowerPeak(function.front(), excess + round * (room / 64), costs)) return;
  }
}

}  // namespace

Pass Rematerialize(const Costs& costs) {
  return {"graph-rematerialize", "Computes tensors again instead of keeping them",
          [costs](FuncOp function) {
            RecomputeWhatIsCheap(function, costs);
            if (costs.memory_bytes) RecomputeUntilItFits(function, *costs.memory_bytes, costs);
            return mlir::success();
          }};
}

}  // namespace modelc
