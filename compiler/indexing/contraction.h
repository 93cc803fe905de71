// A dot or a convolution as one kind of loop nest:
//
//   result[batch, row, column] = Σ over depth of a[batch, row, depth] · b[batch, depth, column]
//
// Each of these roles is played by any number of axes, except that one axis is the columns. A
// convolution's rows are its pixels and its depth is its taps and channels. Which axes play which
// role follows from the layouts.

#ifndef MODELC_COMPILER_INDEXING_CONTRACTION_H_
#define MODELC_COMPILER_INDEXING_CONTRACTION_H_

#include "compiler/indexing/access.h"

namespace modelc {

// A target that has a dot product of bf16 marks the contractions that use it.
inline constexpr llvm::StringLiteral kInPairsAttribute = "graph.in_pairs";

// Contraction::step. It is 1 without that mark, unless NarrowIntegers has paired i8 with u8 or i16.
int64_t DepthStep(mlir::Operation* contraction);

class Contraction {
 public:
  struct Points {
    Point a, b, result;
  };
  // A coordinate of `a` that may lie in the padding: position·stride + tap·dilation - low.
  struct Border {
    int64_t dim;  // Of `a`. The position's axis has the same number.
    int64_t tap;  // An axis.
    int64_t dilation;
  };

  explicit Contraction(mlir::Operation* op);

  // Given a coordinate on each axis.
  Points At(PointRef steps) const;
  // The axes of a point of the result, with a depth of 0.
  Point AxesOf(PointRef point) const;
  // The points at a variable for each axis, which show how they follow it.
  std::pair<Point, Points> Symbolic(IndexSpace& space) const;
  Size Count(graph::ShapeRef axes) const { return graph::Product(graph::Pick(sizes, axes)); }

  mlir::Value a, b, result;
  Sizes sizes;  // Of each axis.
  graph::Shape batch, rows;
  graph::Shape depth;  // From major to minor in `a`.
  int64_t column = 0;
  llvm::SmallVector<Border> borders;
  // How many neighbours one step along the last axis of the depth takes. `sizes` counts the steps.
  int64_t step = 1;

 private:
  void Describe(graph::DotOp dot);
  void Describe(graph::ConvOp conv);

  mlir::Operation* op_;
  // The axis of each dimension, for a dot.
  graph::Shape a_axes_, b_axes_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_CONTRACTION_H_
