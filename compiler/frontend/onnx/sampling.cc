// Operators that read an image between its pixels, at places that are computed in the run.

#include "compiler/expand/limits.h"
#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/windows.h"

namespace modelc::onnx {
namespace {

using graph::kNoDim;

// One of the pixels along an axis that make up a sample.
struct Tap {
  Expr index, weight;
};
using Taps = llvm::SmallVector<Tap, 4>;

// `at` has to be within the range of i32, or NaN, which makes the weights NaN.
Taps TapsAround(Expr at, const std::string& mode) {
  auto index = [](Expr place) { return place.To(DType::kI32); };
  if (mode == "nearest") return {{index(RoundEven(at)), Select(IsNan(at), at, 1)}};
  const Expr base = Floor(at), rest = at - base;
  if (mode == "linear") return {{index(base), 1 - rest}, {index(base) + 1, rest}};
  Taps taps;
  for (int offset = -1; offset <= 2; ++offset)
    taps.push_back({index(base) + offset, CubicWeight(rest - offset, -0.75)});
  return taps;
}

// A gather of weighted pixels. The taps broadcast to `shape`.
struct Sampler {
  // Combines one tap of each axis in every way.
  template <typename Op>
  Expr Blend(llvm::ArrayRef<Taps> axes, const Taps& chosen = {}) const {
    if (axes.empty()) return Weighted(chosen);
    Expr result;
    for (const Tap& tap : axes[0]) {
      Taps more = chosen;
      more.push_back(tap);
      const Expr part = Blend<Op>(axes.drop_front(), more);
      result = result.value ? part.With(part.builder->Binary<Op>(result.value, part.value)) : part;
    }
    return result;
  }

  Expr Weighted(const Taps& taps) const {
    graph::Builder& builder = *image.builder;
    Values indices;
    for (const Tap& tap : taps) indices.push_back(builder.BroadcastTo(tap.index, shape));
    Expr pixel = image.With(builder.Gather(image, indices, indexed, window)),
         weight = taps[0].weight;
    for (auto [i, tap, dim] : llvm::enumerate(taps, indexed)) {
      if (pads_with_zeros)
        pixel = Select((tap.index >= 0) & (tap.index < image.sizes()[dim]), pixel, 0);
      if (i > 0) weight = weight * tap.weight;
    }
    return pixel * weight;
  }

  Expr image;
  Sizes shape;
  Shape indexed, window;
  bool pads_with_zeros;  // Otherwise the border repeats.
};

// Each axis multiplies the gathers of a blend by its taps.
bool HasFewAxes(Node& node, int64_t axes) {
  return expand::IsWithin(node, axes, 6, "dimensions in an image that is sampled");
}

// A reflected image repeats whenever a grid's coordinate grows by 4. This moves the coordinate into
// [-2, 2], exactly. Infinity goes to 0, as all huge floats do.
Expr WithinOnePeriod(Expr coordinate) {
  return Select(Equal(Abs(coordinate), INFINITY), 0, coordinate - RoundEven(coordinate / 4) * 4);
}

Expr Reflected(Expr index, Size size, bool about_centres) {
  const Size period = about_centres ? 2 * size - 2 : 2 * size;
  if (period == 0) return index;
  const Expr folded = Wrapped(index, MaxSize(period, 1));
  return Min(folded, (about_centres ? period : period - 1) - folded);
}

Values GridSample(Node& node) {
  const Expr x = node.In(0), grid = node.In(1).Widened();
  const int64_t rank = x.rank() - 2;
  constexpr const char* kMisfit = "has a grid that does not fit its input";
  if (rank < 1 || grid.rank() != x.rank() ||
      !node.ExpectEqual({grid.sizes()[0], grid.sizes().back()}, {x.sizes()[0], rank}, kMisfit)) {
    return node.Invalid(kMisfit);
  }
  if (!HasFewAxes(node, rank)) return {};
  std::string mode = node.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.erase(0, 2);
  const std::string padding = node.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns = node.Flag("align_corners"), reflects = padding == "reflection";
  const Sizes places = Join(x.sizes()[0], 1, grid.sizes().drop_front().drop_back());
  const Expr image = x.is_float() ? x.Widened() : As(x, grid);
  llvm::SmallVector<Taps> axes;
  for (auto [dim, size] : llvm::enumerate(x.sizes().drop_front(2))) {
    const Expr given = Row(grid, rank + 1, rank - 1 - dim).Reshaped(places);
    // Beyond 16 every tap is outside, even around a single pixel, so going further changes nothing.
    const Expr near = reflects ? WithinOnePeriod(given) : Min(Max(given, -16), 16);
    const Expr unit = As(near, image) + 1;
    Taps& taps =
        axes.emplace_back(TapsAround(aligns ? unit / 2 * (size - 1) : (unit * size - 1) / 2, mode));
    for (Tap& tap : taps) {
      if (reflects) tap.index = Reflected(tap.index, size, aligns);
    }
  }
  const Sampler sampler{image, Replaced(places, 1, x.sizes()[1]), Sequence(2, x.rank()),
                        Join(0, 1, Shape(rank, kNoDim)), padding == "zeros"};
  return {As(sampler.Blend<graph::AddOp>(axes), x)};
}

Values AffineGrid(Node& node) {
  const Expr theta = node.In(0).Widened();
  const Sizes size = node.SizesFrom(1);
  const int64_t rank = std::ssize(size) - 2;
  const std::string misfit = "has matrices that do not fit the size " + graph::Show(size);
  if (rank < 1 || !node.ExpectEqual(theta.sizes(), {size[0], rank, rank + 1}, misfit))
    return node.Invalid(misfit);
  const bool aligns = node.Flag("align_corners");
  const Sizes shape = Join(size[0], SizesRef(size).drop_front(2), rank);
  auto column = [&](int64_t index) {
    return theta.With(node.Broadcast(Row(theta, 2, index), shape, {0, rank + 1}));
  };
  Expr grid = column(rank);
  for (int64_t dim = 1; dim <= rank; ++dim) {
    const Expr i = expand::Iota(node, theta.dtype(), shape, dim);
    const Expr unit = aligns ? i * 2 / MaxSize(shape[dim] - 1, 1) : (i * 2 + 1) / shape[dim];
    grid = grid + (unit - 1) * column(rank - dim);
  }
  return {As(grid, node.Input(0))};
}

// Each round of a loop takes one more sample of every bin, until the largest region has all its
// own.
Values RoiAlign(Node& node) {
  if (!node.HasRanks({4, 2, 1})) return {};
  const Expr x = node.In(0).Widened();
  const Sizes shape = {ElementCount(node.Input(2)), x.sizes()[1], node.Int("output_height", 1),
                       node.Int("output_width", 1)};
  const bool averages = node.Choice("mode", {"avg", "max"}) == "avg";
  const bool centres =
      node.opset() >= 16 && node.Choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const int64_t ratio = node.Int("sampling_ratio", 0);
  const Sizes by_region = {shape[0], 1, 1, 1};
  const Expr corners = As(node.In(1), x) * node.Float("spatial_scale", 1) - (centres ? 0.5 : 0);
  const Expr images = CheckedIndices(node, node.Input(2), x.sizes()[0]).Reshaped(by_region);
  Expr start[2], bin[2], samples[2];
  for (int side : {0, 1}) {
    start[side] = Row(corners, 1, 1 - side).Reshaped(by_region);
    const Expr extent = Row(corners, 1, 3 - side).Reshaped(by_region) - start[side];
    bin[side] = (centres ? extent : Max(extent, 1)) / shape[2 + side];
    samples[side] =
        (ratio > 0 ? extent.Like(ratio) : Max(Ceil(bin[side]), 0)).To(DType::kI32).To(DType::kI64);
  }
  const Expr count = samples[0] * samples[1];
  node.Assert(count <= INT32_MAX, "a region is too large");
  const Sampler sampler{x, shape, {0, 2, 3}, {kNoDim, 1, kNoDim, kNoDim}, false};
  auto round = [&](Expr step, ValueRange state) {
    llvm::SmallVector<Taps> axes = {{{images, node.Number(1, x.dtype())}}};
    Expr inside = Equal(step, step);
    for (int side : {0, 1}) {
      const Expr within = As(side == 0 ? step / samples[1] : step % samples[1], x) + 0.5;
      const Expr number =
          expand::Iota(node, x.dtype(), Replaced(Sizes(4, 1), 2 + side, shape[2 + side]), 2 + side);
      const Expr at = start[side] + number * bin[side] + within * bin[side] / As(samples[side], x);
      inside = inside & (at >= -1) & (at <= x.sizes()[2 + side]);
      axes.push_back(TapsAround(Min(Max(at, 0), x.sizes()[2 + side] - 1), "linear"));
    }
    // ONNX's maximum is over the weighted pixels, not over their sums.
    const Expr sample =
        Select(inside,
               averages ? sampler.Blend<graph::AddOp>(axes) : sampler.Blend<graph::MaxOp>(axes), 0);
    const Expr so_far = x.With(state[0]);
    const Expr next =
        averages ? so_far + sample : Select(Equal(step, 0), sample, Max(so_far, sample));
    return Values{Select(step < count, next, so_far)};
  };
  // A loop whose rounds are known is cheaper, and the regions may be too open to fold them.
  const bool knows_rounds = ratio > 0 && ratio <= INT16_MAX;
  const Expr rounds = knows_rounds ? node.Number(ratio * ratio, DType::kI64)
                                   : Reduced<graph::MaxOp>(count, {0, 1, 2, 3});
  const Expr y = x.With(Repeat(rounds, node.Number(0, x.dtype(), shape).value, round)[0]);
  return {As(averages ? y / As(Max(count, 1), x) : y, node.Input(0))};
}

Values MaxRoiPool(Node& node) {
  const Shape bins = node.Ints("pooled_shape");
  if (!node.HasRanks({4, 2}) || bins.size() != 2)
    return node.Invalid("needs a pooled_shape of two sizes");
  const Expr x = node.In(0), regions = node.In(1).Widened();
  const Expr corners = Floor(regions * node.Float("spatial_scale", 1) + 0.5);
  Expr y = Take(x, 0, CheckedIndices(node, Row(regions, 1, 0).To(DType::kI64), x.sizes()[0]));
  Expr is_filled = node.Number(1, DType::kBool);
  for (int64_t side = 0; side < 2 && node.ok(); ++side) {
    const int64_t dim = 2 + side;
    const Sizes shape = {regions.sizes()[0], bins[side], x.sizes()[dim]};
    const Expr bin = expand::Iota(node, corners.dtype(), shape, 1),
               pixel = expand::Iota(node, corners.dtype(), shape, 2);
    const Expr first = Along(Row(corners, 1, 2 - side), bin, 0);
    const Expr size = Max(Along(Row(corners, 1, 4 - side), bin, 0) - first + 1, 1) / bins[side];
    const Expr covers =
        (pixel >= Floor(bin * size) + first) & (pixel < Ceil((bin + 1) * size) + first);
    const Sizes spread = Replaced(y.sizes(), dim, {bins[side], x.sizes()[dim]});
    const Expr repeated = y.With(node.Broadcast(y, spread, graph::OtherDims(5, dim)));
    y = Reduced<graph::MaxOp>(
        Select(y.With(node.Broadcast(covers, spread, {0, dim, dim + 1})), repeated, -INFINITY),
        dim + 1);
    is_filled = is_filled & Reduced<graph::OrOp>(covers, 2).Reshaped(
                                Replaced(Sizes{shape[0], 1, 1, 1}, dim, bins[side]));
  }
  return {Select(is_filled, y, 0)};
}

// Samples what each tap of the window sees, which leaves a product with the weights.
Values DeformConv(Node& node) {
  const Expr x = node.In(0), weights = node.In(1), offsets = node.In(2).Widened();
  const std::optional<Shape> window = WindowOfWeights(node, weights);
  const std::optional<graph::Sliding> sliding = window ? ReadSliding(node, *window) : std::nullopt;
  if (!sliding || !node.HasRanks({-1, -1, x.rank()}) || !HasFewAxes(node, x.rank() - 2)) return {};
  const Size batch = x.sizes()[0], channels = x.sizes()[1];
  const int64_t rank = x.rank() - 2;
  const int64_t groups = node.Int("offset_group", 1), taps = graph::Product(*window);
  if (groups < 1 || SurelyDiffer(channels % groups, 0))
    return node.Invalid("has channels that do not divide into its offset_group");
  const SizesRef pixels = offsets.sizes().drop_front(2);
  const Sizes places = Join(batch, groups, 1, taps, pixels);
  const Expr shifts = offsets.Reshaped(Join(batch, groups, 1, taps, rank, pixels));
  llvm::SmallVector<Taps> axes;
  for (auto [dim, size, stride] : llvm::enumerate(*window, graph::RowMajorStrides(*window))) {
    const Expr tap =
        expand::Iota(node, DType::kI32, places, 3) / stride % size * sliding->dilations[dim];
    const Expr start = expand::Iota(node, DType::kI32, places, 4 + dim) * sliding->strides[dim] -
                       sliding->low[dim];
    const Expr at = As(start + tap, shifts) + Row(shifts, 4, dim);
    // All places beyond these limits are outside alike.
    axes.push_back(TapsAround(Min(Max(at, -2), x.sizes()[2 + dim] + 1), "linear"));
  }
  const Expr image = x.Widened().Reshaped(Replaced(x.sizes(), 1, {groups, channels / groups}));
  if (!node.ok()) return {};
  const Sampler sampler{image, Replaced(places, 2, channels / groups), Sequence(3, 3 + rank),
                        Join(0, 1, 2, Shape(rank, kNoDim)), true};
  Expr seen = sampler.Blend<graph::AddOp>(axes);
  if (node.Input(4)) seen = seen * node.In(4).Widened().Reshaped(places);
  const Shape ones(rank, 1), none(rank, 0);
  const Expr y =
      x.With(node.Conv(As(seen, x).Reshaped(Join(batch, channels * taps, pixels)),
                       weights.Reshaped(Join(weights.sizes()[0], weights.sizes()[1] * taps, ones)),
                       {ones, ones, none, none}, node.Int("group", 1)));
  return {node.Input(3) ? y + Along(node.In(3), y, 1) : y};
}

constexpr Operator kOperators[] = {
    {"AffineGrid", 2, AffineGrid}, {"DeformConv", 3, DeformConv}, {"GridSample", 2, GridSample},
    {"MaxRoiPool", 2, MaxRoiPool}, {"RoiAlign", 3, RoiAlign},
};

}  // namespace

Operators SamplingOperators() { return kOperators; }

}  // namespace modelc::onnx
