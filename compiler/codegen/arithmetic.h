// The graph dialect's element-wise ops on Vals, with a defined result for every input.

#ifndef MODELC_COMPILER_CODEGEN_ARITHMETIC_H_
#define MODELC_COMPILER_CODEGEN_ARITHMETIC_H_

#include "compiler/codegen/kernel_builder.h"
#include "dialects/graph/ops.h"

namespace modelc {

// The type in which `dtype` is computed: f32 for f16 and bf16, and otherwise itself.
DType ComputeType(DType dtype);

// As graph.convert does.
Val Convert(Val input, DType dtype);
inline Val Widen(Val input) { return Convert(input, ComputeType(input.dtype)); }

Val EmitElementwise(graph::Elementwise op, const Vals& operands);

// Runs a region of scalar ops, such as a combiner, on each lane.
Vals EmitScalarRegion(mlir::Region& region, const Vals& arguments);
Vals EmitCombiner(mlir::Region& combiner, Vals sums, const Vals& elements);

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_ARITHMETIC_H_
