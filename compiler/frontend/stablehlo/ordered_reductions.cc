#include "compiler/frontend/stablehlo/ordered_reductions.h"

namespace modelc::stablehlo {
namespace {

// Up to this many terms are written out one after another, as XLA:CPU combines them.
constexpr int64_t kMostUnrolled = 32;
// A longer row is shortened in stages, each of which combines this many neighbours.
constexpr int64_t kRun = 8;

Values Each(ValueRange values, llvm::function_ref<Value(Value)> apply) {
  return llvm::map_to_vector<2>(values, apply);
}

Values Spread(Op& op, ValueRange scalars, SizesRef shape) {
  return Each(scalars, [&](Value scalar) { return op.builder.BroadcastTo(scalar, shape); });
}

Values SelectEach(Op& op, Value condition, ValueRange yes, ValueRange no) {
  Values chosen;
  for (auto [a, b] : llvm::zip(yes, no)) chosen.push_back(op.builder.Select(condition, a, b));
  return chosen;
}

Values With(ValueRange values, Value last) {
  Values all = values;
  all.push_back(last);
  return all;
}

// Combines each whole run along the last dimension. What is left over stays at the end.
Values Shorten(Op& op, ValueRange rows) {
  graph::Builder& builder = op.builder;
  const int64_t last = graph::RankOf(rows[0]) - 1, length = graph::SizesOf(rows[0]).back().fixed();
  auto terms = [&](int64_t place) {
    return Each(rows,
                [&](Value row) { return builder.SliceDim(row, last, place, length / kRun, kRun); });
  };
  Values sums = terms(0);
  for (int64_t place = 1; place < kRun; ++place) sums = op.CombineEach(sums, terms(place));
  for (auto [sum, row] : llvm::zip(sums, rows)) {
    const Value rest = builder.SliceDim(row, last, length - length % kRun, length % kRun);
    // Fused, the stages would become one kernel with an op for each element of a row.
    sum = builder.Unary<graph::BarrierOp>(builder.Concat({sum, rest}, last));
  }
  return sums;
}

// Applies `step` with each index below `count`.
Values Repeat(Op& op, Values state, Size count, llvm::function_ref<Values(ValueRange, Expr)> step) {
  const Expr zero{&op.builder, op.builder.Splat(0, op.builder.op_builder().getI64Type())};
  if (count.is_fixed() && count.fixed() <= kMostUnrolled) {
    for (int64_t index = 0; index < count.fixed() && op.ok(); ++index)
      state = step(state, zero.Like(index));
    return state;
  }
  auto is_unfinished = [&](ValueRange loop) { return Values{zero.With(loop.back()) < count}; };
  auto advance = [&](ValueRange loop) {
    const Expr index = zero.With(loop.back());
    return With(step(loop.drop_back(), index), index + 1);
  };
  const Values finished = op.builder.While(With(state, zero), is_unfinished, advance);
  return op.ok() ? Values(ValueRange(finished).drop_back()) : state;
}

}  // namespace

Values ReduceInOrder(Op& op, ValueRange inputs, ValueRange inits, ShapeRef dims) {
  graph::Builder& builder = op.builder;
  const SizesRef shape = graph::SizesOf(inputs[0]);
  const Shape kept = graph::OtherDims(std::ssize(shape), dims),
              reduced = graph::OtherDims(std::ssize(shape), kept);
  const Sizes sizes = graph::Pick(shape, kept);
  Values rows = Each(inputs, [&](Value input) {
    return builder.Reshape(builder.Transpose(input, Join(kept, reduced)),
                           Join(sizes, graph::Product(graph::Pick(shape, reduced))));
  });
  auto length = [&] { return graph::SizesOf(rows[0]).back(); };
  while (op.ok() && length().is_fixed() && length().fixed() > kMostUnrolled)
    rows = Shorten(op, rows);
  if (!op.ok()) return {};
  Values sums = Spread(op, inits, sizes);
  auto add = [&](ValueRange before, llvm::function_ref<Value(Value)> term_of) {
    return op.CombineEach(
        before, Each(rows, [&](Value row) { return builder.Reshape(term_of(row), sizes); }));
  };
  if (length().is_open()) {
    return Repeat(op, sums, length(), [&](ValueRange before, Expr place) {
      Values starts(sizes.size());
      starts.push_back(place);
      return add(before,
                 [&](Value row) { return builder.DynamicSlice(row, starts, Join(sizes, 1)); });
    });
  }
  for (int64_t place = 0; op.ok() && place < length().fixed(); ++place)
    sums = add(sums, [&](Value row) { return builder.SliceDim(row, std::ssize(sizes), place, 1); });
  return sums;
}

// Each step takes the element at one place of every window.
Values ReduceWindowsInOrder(Op& op, ValueRange inputs, ValueRange inits, Value is_term,
                            ShapeRef window, const graph::Sliding& sliding) {
  graph::Builder& builder = op.builder;
  Values padded = With(inputs, is_term);
  for (Value& input : padded)
    input =
        builder.Pad(input, builder.Splat(0, graph::ElementOf(input)), sliding.low, sliding.high);
  if (!op.ok()) return {};
  // The number of windows along each dimension, and the length that their first elements span.
  Sizes counts, spans;
  for (auto [size, width, stride, dilation] :
       llvm::zip(graph::SizesOf(padded[0]), window, sliding.strides, sliding.dilations)) {
    const Size room = size - 1 - graph::BoundedProduct({width - 1, dilation});
    counts.push_back(room.most() < 0 ? 0 : room / stride + 1);
    spans.push_back(MaxSize((counts.back() - 1) * stride + 1, 0));
  }
  const Values initial = Spread(op, inits, counts);
  if (llvm::is_contained(counts, 0)) return initial;

  return Repeat(op, initial, graph::Product(window), [&](ValueRange sums, Expr place) {
    Values starts(window.size());
    for (size_t dim = window.size(); dim-- > 0; place = place / window[dim])
      starts[dim] = place % window[dim] * sliding.dilations[dim];
    const Values terms = Each(padded, [&](Value input) {
      if (window.empty()) return input;
      return builder.Slice(builder.DynamicSlice(input, starts, spans), Shape(window.size(), 0),
                           counts, sliding.strides);
    });
    return SelectEach(op, terms.back(), op.CombineEach(sums, ValueRange(terms).drop_back()), sums);
  });
}

// The scan carries a flag for whether it holds any term, which gives the combiner an identity.
Values ScanInOrder(Op& op, ValueRange inputs, ValueRange inits, Value is_term, int64_t dim,
                   bool reversed) {
  graph::Builder& builder = op.builder;
  auto combine = [&](ValueRange first, ValueRange second) {
    if (reversed) std::swap(first, second);
    const Values both = op.Combine(first.drop_back(), second.drop_back());
    const Values with_first = SelectEach(op, second.back(), both, first);
    return With(SelectEach(op, first.back(), with_first, second),
                builder.Or(first.back(), second.back()));
  };
  const Values nothing = Each(With(inputs, is_term), [&](Value input) {
    return builder.Splat(0, graph::ElementOf(input));
  });
  const Values sums = builder.Scan(With(inputs, is_term), nothing, dim, combine);
  if (!op.ok()) return {};
  const Values initial = Spread(op, inits, graph::SizesOf(is_term));
  return SelectEach(op, sums.back(), op.CombineEach(initial, ValueRange(sums).drop_back()),
                    initial);
}

}  // namespace modelc::stablehlo
