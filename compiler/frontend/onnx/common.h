// Small expansions that several families of operators use.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_COMMON_H_
#define MODELC_COMPILER_FRONTEND_ONNX_COMMON_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

// `shape`, with `sizes` in place of one dimension.
inline Shape Replaced(ShapeRef shape, int64_t dim, ShapeRef sizes) {
  return Join(shape.take_front(dim), sizes, shape.drop_front(dim + 1));
}

Sizes Replaced(const graph::ListOfSizes auto& shape, int64_t dim, SizesRef sizes) {
  return Join(SizesRef(shape).take_front(dim), sizes, SizesRef(shape).drop_front(dim + 1));
}

// A vector or a scalar, repeated so that it runs along one dimension of `like`.
Expr Along(Expr vector, Value like, int64_t dim);
// One place along `dim`, without that dimension.
Expr Row(Expr input, int64_t dim, Size index);
// The same at a place that is only known in the run, and `input` with `row` written there.
Expr Row(Expr input, int64_t dim, Expr index);
Expr WithRow(Expr input, int64_t dim, Expr index, Expr row);
// Element `index` of a list, as an i64 scalar.
Expr ElementAt(Expr list, int64_t index);
// Cuts or fills the end of `dim`.
Expr Resized(Expr input, int64_t dim, Size size, double filler = 0);
Expr Transposed(Expr input, ShapeRef permutation);
// Moves dimension `from` to `to`.
Expr Moved(Expr input, int64_t from, int64_t to);
// In the element type of `like`.
inline Expr As(Expr input, Value like) { return input.To(DTypeOf(like)); }

// Counts negative indices from the end, and fails the run on any that is out of range.
Expr CheckedIndices(Node& node, Value indices, Size size);
// Replaces one axis with the dimensions of `indices`, which are clamped.
Expr Take(Expr input, int64_t axis, Value indices);
// `indices` has the rank of `input`, and the result has its shape.
Expr TakeAlong(Expr input, int64_t axis, Value indices);
// For data[indices[..., 0], indices[..., 1], ...] behind `batch` shared dimensions.
struct Subscripts {
  Sizes shape;
  Shape indexed, window;
  Values starts;
};
std::optional<Subscripts> SubscriptsOf(Node& node, Value data, Value indices, int64_t batch);
// A scatter's combiner that overwrites.
inline Values Overwrite(ValueRange, ValueRange updates) { return updates; }
// The remainder with the sign of a positive divisor.
inline Expr Wrapped(Expr index, Size period) { return (index % period + period) % period; }

template <typename Op>
Expr Reduced(Expr input, ShapeRef dims) {
  return input.With(input.builder->Reduce<Op>(input, dims));
}
inline Expr Sum(Expr input, ShapeRef dims) { return Reduced<graph::AddOp>(input, dims); }
Expr Mean(Expr input, ShapeRef dims);
// For each group of floats that `dims` span, a power of two that keeps the sum of their squares
// from overflowing or vanishing. It is 1 for all but extreme values.
Expr SafeScale(Expr input, ShapeRef dims);
// Each element is combined with all before it.
template <typename Op>
Expr Accumulated(Expr input, int64_t dim) {
  graph::Builder& builder = *input.builder;
  const Value identity = builder.Identity(Op::getOpcode(), ElementOf(input));
  return input.With(builder.Scan(input.value, identity, dim, [&](ValueRange a, ValueRange b) {
    return Values{builder.Binary<Op>(a[0], b[0])};
  })[0]);
}
// Gives a reduction's result the dimensions that it removed from `input`: of size 1, or whole.
Expr KeepDims(Expr reduced, Value input, ShapeRef dims);
Expr Unreduce(Expr reduced, Value input, ShapeRef dims);
// The first or last i64 index at which `marks` is true along `dim`. If none is: its size, or -1.
Expr IndexOf(Expr marks, int64_t dim, bool last = false);
// Whether an element is the largest along `dim`, or NaN.
Expr IsLargest(Expr input, int64_t dim);
Expr Softmax(Expr input, ShapeRef dims);
Expr LogSoftmax(Expr input, ShapeRef dims);

// Runs `step` on the state for each i64 counter below `count`.
Values Repeat(Expr count, ValueRange initial, llvm::function_ref<Values(Expr, ValueRange)> step);

// The weight of an element at `distance` in cubic interpolation.
Expr CubicWeight(Expr distance, double a);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_COMMON_H_
