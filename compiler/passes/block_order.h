// The order of the ops in a block that is being changed.
//
// MLIR's own isBeforeInBlock numbers the whole block again after any op has moved, or a few have
// been inserted. A pass that did so for each layer of a model would take quadratic time.

#ifndef MODELC_COMPILER_PASSES_BLOCK_ORDER_H_
#define MODELC_COMPILER_PASSES_BLOCK_ORDER_H_

#include "dialects/graph/ops.h"

namespace modelc {

// Ops may be inserted at any time. They must be moved and erased through this class, once it has
// been asked about their block.
class BlockOrder {
 public:
  // For two ops of one block.
  bool IsBefore(mlir::Operation* a, mlir::Operation* b);
  void Sort(llvm::MutableArrayRef<mlir::Operation*> ops);

  void MoveAfter(mlir::Operation* op, mlir::Operation* earlier);
  void Erase(mlir::Operation* op);

  // The ops before `end` in its block that depend on any of the values, in order. An op also
  // depends on those that define its symbols.
  llvm::SmallVector<mlir::Operation*> DependentsBefore(mlir::ValueRange values,
                                                       mlir::Operation* end);
  // Moves those ops to just after `end`, which must not depend on them. That restores the order
  // after a value has been given users that come before it.
  void MoveDependentsAfter(mlir::ValueRange values, mlir::Operation* end);

 private:
  // Gives labels to `op` and to its neighbours that have none.
  void Label(mlir::Operation* op);

  llvm::DenseMap<mlir::Operation*, uint64_t> labels_;  // They grow along a block, with wide gaps.
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_BLOCK_ORDER_H_
