#include "compiler/passes/fusion_cost.h"

#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "compiler/passes/estimates.h"
#include "llvm/ADT/SetVector.h"

namespace modelc {
namespace {

// Whether all that is made of `op` reaches `user` within a few element-wise steps, as x does the
// product in x · logistic(x).
bool ServesOnly(mlir::Operation* op, mlir::Operation* user, int steps = 6) {
  return llvm::all_of(op->getUsers(), [&](mlir::Operation* next) {
    return next == user || (steps > 0 && mlir::isa<graph::Elementwise>(next) && next->hasOneUse() &&
                            ServesOnly(next, user, steps - 1));
  });
}

}  // namespace

bool IsFreeToCompute(mlir::Operation* op) {
  return mlir::isa<graph::IotaOp, graph::SizeOp>(op) ||
         (mlir::isa<graph::ConstantOp>(op) && SplatOf(op->getResult(0)));
}

FusionCost::FusionCost(mlir::Block& block, const Costs& costs) : costs_(costs) {
  for (mlir::Operation& op : block) {
    if (!mlir::isa<graph::Primitive>(op) || TakesEpilogue(&op) || IsAlwaysRoot(&op)) continue;
    const double count = graph::TypicalCountOf(op.getResult(0));
    Tree tree{.work = count * ElementCost(&op), .has_reduction = IsInlineReduction(&op)};
    for (mlir::Value operand :
         llvm::SmallSetVector<mlir::Value, 4>(op.operand_begin(), op.operand_end())) {
      const Tree behind = TreeBehind(operand, &op);
      const bool selects = mlir::isa<graph::SliceOp, graph::GatherOp>(op);
      const double share = selects ? std::min(count / graph::TypicalCountOf(operand), 1.0) : 1;
      // What is broadcast is smaller, so it is better stored there than here.
      if (!mlir::isa<graph::BroadcastOp>(op)) tree.work += behind.work * share;
      tree.bytes_read += behind.bytes_read * share;
      tree.has_reduction |= behind.has_reduction;
      tree.is_epilogue |= behind.is_epilogue && IsOneToOne(&op);
    }
    if (mlir::isa<graph::BroadcastOp>(op)) {
      tree.bytes_read = std::min<double>(tree.bytes_read, BytesOf(op.getOperand(0)));
    }
    trees_[&op] = tree;
  }
}

FusionCost::Tree FusionCost::TreeBehind(mlir::Value operand, mlir::Operation* user) const {
  const Tree stored{.bytes_read = static_cast<double>(BytesOf(operand))};
  mlir::Operation* producer = operand.getDefiningOp();
  if (producer == nullptr) return stored;
  if (IsFreeToCompute(producer)) return {};
  const bool exclusive = ServesOnly(producer, user);
  if (TakesEpilogue(producer)) return {.bytes_read = stored.bytes_read, .is_epilogue = exclusive};
  const bool follows = exclusive || mlir::isa<graph::BroadcastOp>(producer);
  return follows && producer->getNumOperands() > 0 ? trees_.lookup_or(producer, stored) : stored;
}

bool FusionCost::FavoursFusing(mlir::Operation* op, double evaluations, double kernels) const {
  constexpr double kOnce = 1.001;
  if (evaluations < kOnce) return true;
  const Tree tree = trees_.lookup(op);
  double bytes = 0;
  for (mlir::Value result : op->getResults()) bytes += BytesOf(result);
  const double fused = evaluations * tree.work + kernels * tree.bytes_read * costs_.per_byte;
  double stored = tree.work + (tree.bytes_read + bytes + kernels * bytes) * costs_.per_byte;
  const double launch = tree.has_reduction ? costs_.per_launch : CostOfLaunch(costs_);
  stored += tree.is_epilogue ? -2 * bytes * costs_.per_byte : launch;
  // Otherwise the op loads its operands where its readers would load its result.
  if (tree.bytes_read == 0)
    stored += evaluations * graph::TypicalCountOf(op->getResult(0)) * costs_.per_load;
  return fused <= stored;
}

}  // namespace modelc
