// What the combiner of a reduction, a scan or a scatter does to rounding errors.

#ifndef MODELC_COMPILER_COMBINERS_H_
#define MODELC_COMPILER_COMBINERS_H_

#include "dialects/graph/ops.h"

namespace modelc {

// A running sum rounds at every step. With equal terms those errors all lean one way, and n of them
// in f32 add up to as much as n · 2e-8 of the result. So a long sum is taken in blocks of about
// this many terms, or carries its rounding error along.
inline constexpr int64_t kSumBlock = 1024;
// Where that costs a further pass over memory, a sum is left whole up to this many terms.
inline constexpr int64_t kLongestWholeSum = 4 * kSumBlock;

// Whether this result of the combiner is the sum of its own float accumulator and element, which
// nothing else reads.
bool IsFloatSum(mlir::Region& combiner, unsigned result);
// Whether all of its results are, as with a sum of complex numbers.
bool IsFloatSum(mlir::Region& combiner);

// Whether two orders of combining may give different bits. They cannot with integers, maxima or
// minima. A combiner that is more than one op for each result is taken to.
bool DependsOnOrder(mlir::Region& combiner);

}  // namespace modelc

#endif  // MODELC_COMPILER_COMBINERS_H_
