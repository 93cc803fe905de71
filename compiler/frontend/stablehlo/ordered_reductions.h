// Reductions with any associative combiner, which is the op's first region. Their terms stay in
// row-major order, after the initial values, which count once. Padding takes no part.
//
// All take inputs of one shape, and a scalar initial value for each.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_ORDERED_REDUCTIONS_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_ORDERED_REDUCTIONS_H_

#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {

Values ReduceInOrder(Op& op, ValueRange inputs, ValueRange inits, ShapeRef dims);

// `is_term` has the inputs' shape, and is false in the holes of a dilated input.
Values ReduceWindowsInOrder(Op& op, ValueRange inputs, ValueRange inits, Value is_term,
                            ShapeRef window, const graph::Sliding& sliding);

// Each result covers the elements up to it along `dim`. If the inputs are `reversed` along it, so
// are the results.
Values ScanInOrder(Op& op, ValueRange inputs, ValueRange inits, Value is_term, int64_t dim,
                   bool reversed);

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_ORDERED_REDUCTIONS_H_
