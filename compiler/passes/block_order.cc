#include "compiler/passes/block_order.h"

#include "llvm/ADT/SetVector.h"

namespace modelc {

llvm::SmallVector<mlir::Operation*> DependentsBefore(mlir::ValueRange values,
                                                     mlir::Operation* end) {
  llvm::SetVector<mlir::Operation*> found;
  auto add_users = [&](mlir::ValueRange used) {
    for (mlir::Value value : used) {
      for (mlir::Operation* user : value.getUsers()) {
        mlir::Operation* outer = end->getBlock()->findAncestorOpInBlock(*user);
        if (outer->isBeforeInBlock(end)) found.insert(outer);
      }
    }
  };
  add_users(values);
  // NOLINTNEXTLINE(modernize-loop-convert): `found` grows during the loop.
  for (size_t i = 0; i < found.size(); ++i) add_users(found[i]->getResults());

  llvm::SmallVector<mlir::Operation*> ordered(found.begin(), found.end());
  llvm::sort(ordered, [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); });
  return ordered;
}

void MoveDependentsAfter(mlir::ValueRange values, mlir::Operation* end) {
  const llvm::SmallVector<mlir::Operation*> early = DependentsBefore(values, end);
  for (mlir::Operation* op : llvm::reverse(early)) op->moveAfter(end);
}

}  // namespace modelc
