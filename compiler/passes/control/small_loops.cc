#include "compiler/passes/control/small_loops.h"

#include "compiler/indexing/loop_nest.h"
#include "compiler/passes/open_sizes.h"

namespace modelc {
namespace {

using mlir::Operation;

// A scatter may apply this many updates one after another.
constexpr int64_t kMostSerialUpdates = 16;

bool HasFewSerialUpdates(graph::ScatterOp scatter) {
  const SizesRef shape = graph::SizesOf(scatter.getUpdates()[0]);
  const graph::Shape dims = graph::Sequence(0, std::ssize(shape));
  Size serial = 1;
  for (int64_t dim : dims) serial *= KeepsApart(scatter, dim, dims) ? 1 : shape[dim];
  return serial.most() <= kMostSerialUpdates;
}

// Whether its time is the same in every run. It may still take a part of an open tensor, or update
// one, as a recurrent layer does with a sequence.
bool HasFixedWork(Operation* op) {
  auto is_open = [](mlir::Value value) { return graph::IsOpen(value); };
  // These are fused into their readers. graph-merge-loops sees it if one is not.
  if (IsMove(op) || mlir::isa<graph::ConstantOp>(op)) return true;
  if (mlir::isa<graph::GatherOp, graph::ScatterOp>(op)) return !is_open(DomainOf(op));
  return llvm::none_of(op->getOperands(), is_open) && llvm::none_of(op->getResults(), is_open);
}

bool CanBeExpanded(Operation* op) {
  auto dot = mlir::dyn_cast<graph::DotOp>(op);
  return dot && graph::IsFloat(dot) && HasFixedWork(dot);
}

// The condition of a loop has no state in which to keep a failure.
bool CanBeDeferred(Operation* op) {
  if (!mlir::isa<graph::AssertOp>(op) || !HasFixedWork(op)) return false;
  for (mlir::Region* region = op->getParentRegion(); region; region = region->getParentRegion()) {
    auto loop = mlir::dyn_cast<graph::WhileOp>(region->getParentOp());
    if (loop && region == &loop.getCondition()) return false;
  }
  return true;
}

}  // namespace

bool AllOpsIn(Operation* op, llvm::function_ref<bool(Operation*)> test) {
  auto each = [&](Operation* inner) {
    const bool only_holds_ops = graph::IsControlFlow(inner) || inner == op ||
                                mlir::isa<graph::FusionOp, graph::YieldOp>(inner);
    if (only_holds_ops) return mlir::WalkResult::advance();
    return test(inner) ? mlir::WalkResult::skip() : mlir::WalkResult::interrupt();
  };
  return !op->walk<mlir::WalkOrder::PreOrder>(each).wasInterrupted();
}

double OperationsIn(Operation* op) {
  double operations = 0;
  AllOpsIn(op, [&](Operation* inner) {
    if (IsContraction(inner)) {
      operations += FlopsOf(inner) / 2;
    } else if (mlir::isa<graph::Primitive>(inner)) {
      operations += graph::TypicalCountOf(DomainOf(inner)) * ElementCost(inner);
    }
    return true;
  });
  return operations;
}

bool FitsInLoopKernel(Operation* op, const Costs& costs) {
  if (!HasFixedWork(op)) return false;
  if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(op))
    return costs.small_loops_have_products || HasFewSerialUpdates(scatter);
  if (IsContraction(op) || mlir::isa<graph::ScanOp>(op)) return costs.small_loops_have_products;
  return IsMove(op) || IsInlineReduction(op) ||
         mlir::isa<graph::Elementwise, graph::ConstantOp, graph::IotaOp, graph::SizeOp,
                   graph::PadOp, graph::ConcatOp, graph::GatherOp>(op);
}

bool LooksSmall(Operation* op, const Costs& costs) {
  auto fits = [&](Operation* inner) {
    return FitsInLoopKernel(inner, costs) || CanBeExpanded(inner) || CanBeDeferred(inner);
  };
  return costs.small_step > 0 && !DefinesSizes(op) && AllOpsIn(op, fits) &&
         OperationsIn(op) <= kFreeSteps * costs.small_step;
}

}  // namespace modelc
