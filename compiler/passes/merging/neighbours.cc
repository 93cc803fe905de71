#include "compiler/passes/merging/neighbours.h"

#include "compiler/passes/storage.h"
#include "dialects/graph/layout.h"

namespace modelc::merging {

llvm::SmallVector<mlir::OpOperand*> UsesThroughViews(mlir::Value value) {
  llvm::SmallVector<mlir::OpOperand*> uses;
  for (mlir::OpOperand& use : value.getUses()) {
    if (graph::IsView(use.getOwner())) {
      uses.append(UsesThroughViews(use.getOwner()->getResult(0)));
    } else {
      uses.push_back(&use);
    }
  }
  return uses;
}

bool IsSoonAfter(mlir::Operation* later, mlir::Operation* earlier) {
  constexpr int kMostBetween = 96, kMostProductsBetween = 5;
  int between = 0, products = 0;
  for (mlir::Operation* op = earlier->getNextNode(); op != later; op = op->getNextNode()) {
    if (!op || graph::IsControlFlow(op)) return false;
    auto fusion = mlir::dyn_cast<graph::FusionOp>(op);
    products += fusion && (fusion.getKind() == graph::FusionKind::kContraction ||
                           fusion.getKind() == graph::FusionKind::kAttention);
    if (++between > kMostBetween || products > kMostProductsBetween) return false;
  }
  return true;
}

bool ReadsUpdatedInput(graph::FusionOp fusion) {
  auto updates = [](mlir::OpOperand* use) {
    return llvm::any_of(use->getOwner()->getOpResults(),
                        [&](mlir::OpResult result) { return InitialValueOf(result) == use; });
  };
  return llvm::any_of(fusion.getInputs(), [&](mlir::Value input) {
    return llvm::any_of(UsesThroughViews(graph::ViewedValue(input)), updates);
  });
}

}  // namespace modelc::merging
