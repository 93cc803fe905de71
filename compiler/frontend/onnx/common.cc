#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {

using graph::kNoDim;

Expr Along(Expr vector, Value like, int64_t dim) {
  return vector.With(vector.builder->Broadcast(vector, SizesOf(like), Shape(vector.rank(), dim)));
}

Expr Row(Expr input, int64_t dim, Size index) {
  if (!input.builder->ok()) return input;
  return input.Sliced(dim, index, 1).Reshaped(Replaced(input.sizes(), dim, {}));
}

Expr Row(Expr input, int64_t dim, Expr index) { return Take(input, dim, index); }

Expr WithRow(Expr input, int64_t dim, Expr index, Expr row) {
  if (!input.builder->ok()) return input;
  Values starts(input.rank());
  starts[dim] = index;
  return input.With(
      input.builder->DynamicUpdate(input, row.Reshaped(Replaced(input.sizes(), dim, 1)), starts));
}

Expr ElementAt(Expr list, int64_t index) {
  return Row(list.Reshaped(ElementCount(list)), 0, index).To(DType::kI64);
}

Expr Resized(Expr input, int64_t dim, Size size, double filler) {
  graph::Builder& builder = *input.builder;
  if (!builder.ok()) return input;
  const Sizes none(input.rank(), 0);
  return input.With(
      builder.Pad(input, builder.Splat(filler, ElementOf(input)), none,
                  Replaced(none, dim, (size.most() < 0 ? -1 : size) - input.sizes()[dim])));
}

Expr Transposed(Expr input, ShapeRef permutation) {
  return input.With(input.builder->Transpose(input, permutation));
}

Expr Moved(Expr input, int64_t from, int64_t to) {
  if (!input.builder->ok()) return input;
  Shape order = graph::OtherDims(input.rank(), from);
  order.insert(order.begin() + to, from);
  return Transposed(input, order);
}

Expr CheckedIndices(Node& node, Value indices, Size size) {
  if (graph::IsFloat(indices)) node.Invalid("needs integer indices");
  const Expr index = node.Wrap(indices).To(DType::kI64);
  node.Assert((index >= -size) & (index < size),
              "an index is out of range for an axis of size " + size.ToString());
  return Select(index < 0, index + size, index);
}

Expr Take(Expr input, int64_t axis, Value indices) {
  graph::Builder& builder = *input.builder;
  if (!builder.ok()) return input;
  const Sizes shape = Replaced(input.sizes(), axis, SizesOf(indices));
  if (ElementCount(input) == 0) return input.With(builder.Splat(0, ElementOf(input), shape));
  const int64_t after = axis + RankOf(indices);
  return input.With(builder.Gather(input, builder.Broadcast(indices, shape, Sequence(axis, after)),
                                   axis,
                                   Join(Sequence(0, axis), kNoDim, Sequence(after, shape.size()))));
}

Expr TakeAlong(Expr input, int64_t axis, Value indices) {
  graph::Builder& builder = *input.builder;
  if (!builder.ok()) return input;
  if (ElementCount(input) == 0)
    return input.With(builder.Splat(0, ElementOf(input), SizesOf(indices)));
  return input.With(
      builder.Gather(input, indices, axis, Replaced(Sequence(0, input.rank()), axis, kNoDim)));
}

std::optional<Subscripts> SubscriptsOf(Node& node, Value data, Value indices, int64_t batch) {
  const int64_t outer = RankOf(indices) - 1;
  const int64_t end =
      outer < 0 || batch < 0 || batch > outer ? 0 : batch + SizesOf(indices).back().fixed();
  if (end <= batch || end > RankOf(data) || end < 1) {
    node.Invalid("has indices that do not fit its data");
    return std::nullopt;
  }
  const Sizes shape = Join(SizesOf(indices).drop_back(), SizesOf(data).drop_front(end));
  Subscripts subscripts{
      shape, Sequence(batch, end),
      Join(Sequence(0, batch), Shape(end - batch, kNoDim), Sequence(outer, shape.size()))};
  for (int64_t dim : subscripts.indexed) {
    const Value column = Row(node.Wrap(indices), outer, dim - batch);
    subscripts.starts.push_back(node.Broadcast(CheckedIndices(node, column, SizesOf(data)[dim]),
                                               shape, Sequence(0, outer)));
  }
  return subscripts;
}

Expr Mean(Expr input, ShapeRef dims) {
  const Expr sum = Sum(input, dims);
  return input.builder->ok() ? sum / graph::Product(graph::Pick(input.sizes(), dims)) : sum;
}

Expr SafeScale(Expr input, ShapeRef dims) {
  // The largest element ends up between 2^-59 and 2^50 in f32, and 2^-400 and 2^400 in f64.
  const bool is_wide = input.dtype() == DType::kF64;
  const double limit = is_wide ? 0x1p400 : 0x1p40, factor = is_wide ? 0x1p700 : 0x1p90;
  const Expr top = Reduced<graph::MaxOp>(Abs(input), dims);
  return Select(top > limit, 1 / factor, Select(top < 1 / limit, factor, top.Like(1)));
}

Expr KeepDims(Expr reduced, Value input, ShapeRef dims) {
  if (!reduced.builder->ok()) return reduced;
  Sizes shape(SizesOf(input));
  for (int64_t dim : dims) shape[dim] = 1;
  return reduced.Reshaped(shape);
}

Expr Unreduce(Expr reduced, Value input, ShapeRef dims) {
  return reduced.With(
      reduced.builder->Broadcast(reduced, SizesOf(input), graph::OtherDims(RankOf(input), dims)));
}

Expr IndexOf(Expr marks, int64_t dim, bool last) {
  if (!marks.builder->ok()) return marks;
  const Expr places = expand::Iota(*marks.builder, DType::kI64, marks.sizes(), dim);
  return last ? Reduced<graph::MaxOp>(Select(marks, places, -1), dim)
              : Reduced<graph::MinOp>(Select(marks, places, marks.sizes()[dim]), dim);
}

Expr IsLargest(Expr input, int64_t dim) {
  return Equal(input, Unreduce(Reduced<graph::MaxOp>(input, dim), input, dim)) | IsNan(input);
}

Expr Softmax(Expr input, ShapeRef dims) {
  const Expr powers = Exp(input - Unreduce(Reduced<graph::MaxOp>(input, dims), input, dims));
  return powers * Unreduce(1.0 / Sum(powers, dims), input, dims);
}

Expr LogSoftmax(Expr input, ShapeRef dims) {
  const Expr shifted = input - Unreduce(Reduced<graph::MaxOp>(input, dims), input, dims);
  // The largest element adds exactly 1 to the sum. Without it, the others count however small they
  // are.
  const Expr is_largest = Equal(shifted, 0);
  const Expr others = Sum(Select(is_largest, 0, Exp(shifted)), dims);
  const Expr ties = Sum(As(is_largest, input), dims) - 1;
  return shifted - Unreduce(Log1p(others + ties), input, dims);
}

Values Repeat(Expr count, ValueRange initial, llvm::function_ref<Values(Expr, ValueRange)> step) {
  if (!count.builder->ok()) return initial;
  Values state = {count.Like(0)};
  llvm::append_range(state, initial);
  state = count.builder->While(
      state, [&](ValueRange now) { return Values{count.With(now[0]) < count}; },
      [&](ValueRange now) {
        Values next = step(count.With(now[0]), now.drop_front());
        next.insert(next.begin(), count.With(now[0]) + 1);
        return next;
      });
  return Values(llvm::drop_begin(state));
}

Expr CubicWeight(Expr distance, double a) {
  const Expr d = Abs(distance);
  const Expr near = ((a + 2) * d - (a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * a;
  return Select(d <= 1, near, Select(d >= 2, 0, far));
}

}  // namespace modelc::onnx
