#include "compiler/passes/passes.h"

namespace modelc {

Pipeline PlanningPasses(const Costs& costs) {
  return {Fuse(costs), OrderKernels(), Rematerialize(costs), OverlapCollectives(), AssignBuffers()};
}

void EraseDeadOps(mlir::Block& block) {
  graph::ForEachBlock(block, [](mlir::Block& each) {
    for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(each))) {
      if (mlir::isOpTriviallyDead(&op)) op.erase();
    }
  });
}

}  // namespace modelc
