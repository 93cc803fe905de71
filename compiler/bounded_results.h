// Results whose size depends on data.
//
// Such a result has a bound as its static shape, and its real elements packed row-major at its
// start. A further result, of type i64[rank] and after all of the model's own, has the real shape.

#ifndef MODELC_COMPILER_BOUNDED_RESULTS_H_
#define MODELC_COMPILER_BOUNDED_RESULTS_H_

#include "llvm/ADT/StringRef.h"

namespace modelc {

// On a bounded result, and then on its plan.output: the number of the one that has its shape.
inline constexpr llvm::StringLiteral kShapeFromAttribute = "graph.shape_from";

}  // namespace modelc

#endif  // MODELC_COMPILER_BOUNDED_RESULTS_H_
