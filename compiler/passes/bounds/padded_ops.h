// What each primitive with open sizes becomes on padded tensors.

#ifndef MODELC_COMPILER_PASSES_BOUNDS_PADDED_OPS_H_
#define MODELC_COMPILER_PASSES_BOUNDS_PADDED_OPS_H_

#include "compiler/passes/bounds/padded_builder.h"

namespace modelc {

// Builds the padded results of `op` from its padded `operands`. They may have more or less padding
// than their bounds give them. The builder fails if the op has no such form.
graph::Builder::Values BuildPadded(PaddedBuilder& builder, mlir::Operation* op,
                                   graph::Builder::Values operands);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_BOUNDS_PADDED_OPS_H_
