#include "compiler/passes/passes.h"

namespace modelc {

Pipeline ControlPasses(const Costs& costs, AttentionFilter can_compute) {
  Pipeline passes = {CountLoops(), HoistRequires(), HoistInvariants(), PrepareSmallLoops(costs),
                     TakeParts(costs)};
  if (costs.fuses) passes.push_back(RecomputeResiduals(costs, std::move(can_compute)));
  passes.push_back(ThreadBranches());
  return passes;
}

Pipeline PlanningPasses(const Costs& costs) {
  Pipeline passes = {SplitConcats(costs), Fuse(costs)};
  if (costs.merges_fusions) passes.push_back(MergeFusions(costs));
  passes.push_back(OrderKernels());
  passes.push_back(Rematerialize(costs));
  if (costs.small_step > 0) passes.push_back(MergeLoops(costs));
  passes.push_back(ShareKernels(costs));
  if (costs.bundles) passes.push_back(BundleLaunches(costs));
  passes.push_back(OverlapCollectives());
  passes.push_back(AssignBuffers());
  return passes;
}

void EraseDeadOps(mlir::Block& block) {
  graph::ForEachBlock(block, [](mlir::Block& each) {
    for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(each))) {
      if (mlir::isOpTriviallyDead(&op)) op.erase();
    }
  });
}

}  // namespace modelc
