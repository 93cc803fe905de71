// Pooling, over windows or over whole images.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/windows.h"

namespace modelc::onnx {
namespace {

using graph::Sliding;

// A pooling window over all dimensions.
struct Pool {
  template <typename Op>
  Expr Reduce(Expr x) const {
    const Value neutral = x.builder->Identity(Op::getOpcode(), ElementOf(x));
    return x.With(x.builder->ReduceWindow<Op>(sliding.Padded(x, neutral), window, sliding.fixed()));
  }

  Shape window;
  PaddedSliding sliding;
  Sizes declared_high;  // Without the overhang that ceil_mode adds.
};

std::optional<Pool> ReadPool(Node& node) {
  const Shape window = node.Ints("kernel_shape");
  const std::optional<PaddedSliding> spatial = ReadPaddedSliding(node, window);
  if (!spatial) return std::nullopt;
  Pool pool{Join(1, 1, window),
            {Join(1, 1, spatial->strides), Join(1, 1, spatial->dilations), Join(0, 0, spatial->low),
             Join(0, 0, spatial->high)},
            Join(0, 0, spatial->high)};
  if (!node.Flag("ceil_mode")) return pool;
  for (auto [dim, size] : llvm::enumerate(SizesOf(node.Input(0)))) {
    const int64_t stride = pool.sliding.strides[dim], span = SpanOf(pool.window, pool.sliding, dim);
    Size& high = pool.sliding.high[dim];
    // One more window, unless it would start beyond the input.
    if (size.is_open()) {
      // An open padding is that of auto_pad, which leaves nothing over.
      if (high.is_fixed()) high = MaxSize(high, MinSize(high + stride - 1, span - 1));
      continue;
    }
    const Size end = pool.sliding.low[dim] + size, room = end + high - span;
    if (const Size last_start = RoundUp(room, stride); SurelyLess(last_start, end))
      high += last_start - room;
  }
  return pool;
}

// Where in the flattened input each window's first maximum is.
Expr PlacesOfMaxima(Node& node, const Pool& pool, bool column_major) {
  const Expr x = node.In(0);
  const Expr places = expand::Iota(node, DType::kI64, ElementCount(x), 0).Reshaped(x.sizes());
  const Values neutral = {node.Splat(-INFINITY, ElementOf(x)), node.Number(INFINITY, DType::kI64)};
  auto better = [&](ValueRange a, ValueRange b) {
    const Expr old = x.With(a[0]), fresh = x.With(b[0]);
    const Expr ties = Equal(fresh, old) | (IsNan(fresh) & IsNan(old));
    const Expr wins = Select(ties, x.With(b[1]) < x.With(a[1]), (fresh > old) | IsNan(fresh));
    return Values{Select(wins, fresh, old), node.Select(wins, b[1], a[1])};
  };
  const Values padded = {pool.sliding.Padded(x, neutral[0]),
                         pool.sliding.Padded(places, neutral[1])};
  const Expr place =
      x.With(node.ReduceWindow(padded, neutral, pool.window, pool.sliding.fixed(), better)[1]);
  if (!column_major) return place;
  const SizesRef image = x.sizes().drop_front(2);
  Expr turned = place - place % graph::Product(image);
  for (auto [dim, size, stride] : llvm::enumerate(image, graph::RowMajorStrides(image)))
    turned = turned + place / stride % size * graph::Product(image.take_front(dim));
  return turned;
}

Values MaxPool(Node& node) {
  const bool column_major = node.Flag("storage_order");
  const std::optional<Pool> pool = ReadPool(node);
  if (!pool) return {};
  Values results = {pool->Reduce<graph::MaxOp>(node.In(0))};
  if (node.HasOutputsFrom(1)) results.push_back(PlacesOfMaxima(node, *pool, column_major));
  return results;
}

Values MaxUnpool(Node& node) {
  const Expr x = node.In(0);
  const Shape window = node.Ints("kernel_shape");
  if (std::ssize(window) + 2 != x.rank())
    return node.Invalid("has a window that does not fit its input");
  const std::optional<Sliding> sliding = ReadSliding(node, window);
  if (!sliding) return {};
  Sizes shape(x.sizes());
  for (auto [dim, size] : llvm::enumerate(llvm::drop_begin(shape, 2))) {
    if ((size * sliding->strides[dim]).least() > graph::kMaxElements)
      return node.Invalid("gives more than 2^44 elements");
    size =
        (size - 1) * sliding->strides[dim] + window[dim] - sliding->low[dim] - sliding->high[dim];
  }
  if (node.Input(2)) shape = node.SizesFrom(2);
  if (std::ssize(shape) != x.rank())
    return node.Invalid("needs a size for each axis as its output_shape");
  const Size count = graph::Product(shape);
  const Value places = CheckedIndices(node, node.Input(1), count);
  return {node.Reshape(node.Scatter(node.Splat(0, ElementOf(x), count), x.value, places, 0,
                                    graph::kNoDim, Overwrite)[0],
                       shape)};
}

Values AveragePool(Node& node) {
  const std::optional<Pool> pool = ReadPool(node);
  if (!pool) return {};
  const Expr x = node.In(0).Widened(), sums = pool->Reduce<graph::AddOp>(x);
  // The divisor is the same pooling of ones. Declared padding may count, but overhang never does.
  Sizes counted = Join(1, 1, x.sizes().drop_front(2));
  Pool counting = *pool;
  if (node.Flag("count_include_pad")) {
    for (auto [size, low, high, declared] :
         llvm::zip(counted, counting.sliding.low, counting.sliding.high, pool->declared_high)) {
      size += std::exchange(low, 0) + declared;
      high -= declared;
    }
  }
  if (llvm::all_of(Join(counting.sliding.low, counting.sliding.high),
                   [](Size pad) { return pad == 0; }))
    return {As(sums / graph::BoundedProduct(pool->window), node.Input(0))};
  return {
      As(sums / counting.Reduce<graph::AddOp>(node.Number(1, x.dtype(), counted)), node.Input(0))};
}

Expr Norm(Node& node, llvm::function_ref<Expr(Expr)> sum) {
  const int64_t p = node.Int("p", 2);
  if (p < 1) node.Invalid("needs a positive p");
  const Expr powers = sum(Pow(Abs(node.In(0).Widened()), p));
  return p == 2 ? Sqrt(powers) : Pow(powers, 1.0 / p);
}

Values LpPool(Node& node) {
  const std::optional<Pool> pool = ReadPool(node);
  if (!pool) return {};
  return {As(Norm(node, [&](Expr x) { return pool->Reduce<graph::AddOp>(x); }), node.Input(0))};
}

template <Expr (*kReduce)(Expr, ShapeRef)>
Values GlobalPool(Node& node) {
  const Expr x = node.In(0);
  const Shape dims = Sequence(2, x.rank());
  return {As(KeepDims(kReduce(x.Widened(), dims), x, dims), x)};
}

Values GlobalLpPool(Node& node) {
  const Expr x = node.In(0);
  const Shape dims = Sequence(2, x.rank());
  return {As(KeepDims(Norm(node, [&](Expr powers) { return Sum(powers, dims); }), x, dims), x)};
}

constexpr Operator kOperators[] = {
    {"AveragePool", 1, AveragePool},
    {"GlobalAveragePool", 1, GlobalPool<Mean>},
    {"GlobalLpPool", 1, GlobalLpPool},
    {"GlobalMaxPool", 1, GlobalPool<Reduced<graph::MaxOp>>},
    {"LpPool", 1, LpPool},
    {"MaxPool", 1, MaxPool},
    {"MaxUnpool", 2, MaxUnpool},
};

}  // namespace

Operators PoolingOperators() { return kOperators; }

}  // namespace modelc::onnx
