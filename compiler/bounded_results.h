// Results whose size depends on data, in a model whose inputs are all fixed.
//
// If such a result has a bound, its port has that bound as its shape, and the real elements packed
// row-major at its start. A further result, of type i64[rank] and after all of the model's own, has
// the real shape. The result itself keeps its open type, unless graph-pad-to-bounds pads it.

#ifndef MODELC_COMPILER_BOUNDED_RESULTS_H_
#define MODELC_COMPILER_BOUNDED_RESULTS_H_

#include "dialects/graph/types.h"
#include "llvm/ADT/StringRef.h"

namespace modelc {

// On a bounded result, and then on its plan.output: the number of the one that has its shape.
inline constexpr llvm::StringLiteral kShapeFromAttribute = "graph.shape_from";

// Whether there can be a buffer for the most elements that the type can have. Every size has some
// bound, but that of a quotient of an unbounded size, say, is of no use.
inline bool HasBound(mlir::RankedTensorType type) {
  constexpr double kMostElements = 0x1p31;
  double elements = 1;
  for (const Size size : graph::SizesOf(type)) elements *= std::max<int64_t>(size.most(), 1);
  return elements <= kMostElements;
}

}  // namespace modelc

#endif  // MODELC_COMPILER_BOUNDED_RESULTS_H_
