// Builds ops on *padded* tensors, which stand for tensors with open sizes.
//
// Each dimension of a padded tensor has its *bound*, the most that its size can be. The real
// elements keep their indices. The others, the *padding*, may hold anything, NaN included. A size
// is a scalar that the program computes.

#ifndef MODELC_COMPILER_PASSES_BOUNDS_PADDED_BUILDER_H_
#define MODELC_COMPILER_PASSES_BOUNDS_PADDED_BUILDER_H_

#include "compiler/expand/expr.h"
#include "llvm/ADT/DenseMap.h"

namespace modelc {

graph::Shape BoundsOf(SizesRef sizes);

class PaddedBuilder : public graph::Builder {
 public:
  using Builder::Builder;
  using Expr = expand::Expr;

  // Gives a symbol its value, an i64 scalar.
  void Bind(Size symbol, Value scalar);
  // The size as an i64 scalar.
  Expr Scalar(Size size);
  // Calls `build` for a region, whose scalars are of no use outside it.
  Values InRegion(llvm::function_ref<Values()> build);

  // Each element's i64 index along `dim`.
  Expr Places(graph::ShapeRef shape, int64_t dim);
  // Whether each element of `padded` is real, as far as `dims` of `sizes` decide that.
  Expr IsReal(Value padded, SizesRef sizes, graph::ShapeRef dims);
  // With `filler` as the padding of those dimensions.
  Value Masked(Value padded, SizesRef sizes, graph::ShapeRef dims, Value filler);

  // Cuts or extends the end of each dimension.
  Value Resized(Value padded, graph::ShapeRef shape);
  // `count` places along `dim`, from `start` by `stride`. Those outside the tensor hold anything.
  Value Strided(Value padded, int64_t dim, Size start, int64_t stride, int64_t count);
  // The real elements, of sizes `from`, in row-major order as those of sizes `to` within `shape`.
  Value Rearranged(Value padded, SizesRef from, SizesRef to, graph::ShapeRef shape);

 private:
  Expr Scalar(const SizeFactor& factor);

  llvm::DenseMap<const SizeFactor*, Value> scalars_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_BOUNDS_PADDED_BUILDER_H_
