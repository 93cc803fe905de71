// Restores the order of a block after a value has been given users that come before it.

#ifndef MODELC_COMPILER_PASSES_BLOCK_ORDER_H_
#define MODELC_COMPILER_PASSES_BLOCK_ORDER_H_

#include "dialects/graph/ops.h"

namespace modelc {

// The ops before `end` in its block that depend on any of the values, in order.
llvm::SmallVector<mlir::Operation*> DependentsBefore(mlir::ValueRange values, mlir::Operation* end);

// Moves those ops to just after `end`, which must not depend on them.
void MoveDependentsAfter(mlir::ValueRange values, mlir::Operation* end);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_BLOCK_ORDER_H_
