// Resize and Upsample, one axis at a time.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

struct Axis {
  int64_t dim;
  Size from, to;
  // f32 scalars. The length is `to`, before it was rounded.
  Expr scale, length;
  bool stays;
};

bool IsGiven(Value input) { return input && ElementCount(input) != 0; }

// Whether it is so in every run.
bool IsOne(Node& node, Expr scale) {
  const Expr is_one = Equal(scale, 1);
  return node.ok() && node.sizes().Follow(is_one)[0] == 1;
}

constexpr const char* kBadNumbers =
    "needs a scale or a size for each axis, and none that is negative";

std::vector<Axis> AxesOfScales(Node& node, ShapeRef dims, size_t input) {
  if (!node.Input(input) && !node.Has("scales")) node.Invalid(kBadNumbers);
  if (!node.ok()) return {};
  Expr scales = node.Input(input) ? node.In(input) : node.Wrap(node.Literal(node.Tensor("scales")));
  scales = scales.Reshaped(ElementCount(scales)).To(DType::kF32);
  if (!node.ExpectEqual(scales.sizes(), std::ssize(dims), kBadNumbers)) return {};
  const Expr are_valid = Reduced<graph::AndOp>((scales >= 0) & (scales < INT32_MAX), 0);
  if (!node.IsKnown(scales)) {
    node.Assert(are_valid, llvm::Twine("Resize ") + kBadNumbers);
  } else if (node.Known(are_valid).IntegerAt(0) == 0) {
    node.Invalid(kBadNumbers);
  }
  std::vector<Axis> axes;
  for (auto [index, dim] : llvm::enumerate(dims)) {
    const Size from = node.In(0).sizes()[dim];
    node.sizes().AddDimension(from, node);
    Expr scale = Row(scales, 0, index);
    if (node.IsKnown(scale)) scale = node.Wrap(node.Literal(node.Known(scale)));
    const Expr length = scale * from;
    const bool stays = IsOne(node, scale);
    axes.push_back({dim, from, stays ? from : node.SizeIn(length), scale, length, stays});
  }
  return axes;
}

std::vector<Axis> AxesOfSizes(Node& node, ShapeRef dims, const std::string& policy) {
  const Sizes sizes = node.SizesFrom(3);
  if (sizes.size() != dims.size()) node.Invalid(kBadNumbers);
  std::vector<Axis> axes;
  for (auto [dim, to] : llvm::zip(dims, sizes)) {
    const Size from = node.In(0).sizes()[dim];
    if (to != from) node.ExpectAtMost(to, INT32_MAX - 1, kBadNumbers);
    const Expr length = node.Number(to, DType::kF32);
    axes.push_back({dim, from, to, length / from, length, to == from});
  }
  if (!node.ok() || policy == "stretch") return axes;
  Expr scale = axes[0].scale;
  for (const Axis& axis : axes)
    scale = policy == "not_larger" ? Min(scale, axis.scale) : Max(scale, axis.scale);
  for (Axis& axis : axes) {
    axis.scale = scale;
    axis.length = scale * axis.from;
    const Expr whole = Floor(axis.length);
    axis.to = node.SizeIn(Select(axis.length - whole < 0.5, whole, whole + 1));
    axis.stays = axis.to == axis.from && IsOne(node, scale);
  }
  return axes;
}

std::vector<Axis> ReadAxes(Node& node, bool is_old) {
  const int64_t rank = node.In(0).rank();
  const Shape dims = node.Axes(node.Ints("axes", Sequence(0, rank)), rank);
  const std::string policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (is_old || !IsGiven(node.Input(3))) return AxesOfScales(node, dims, is_old ? 1 : 2);
  if (IsGiven(node.Input(2))) node.Invalid("has both scales and sizes");
  return AxesOfSizes(node, dims, policy);
}

class Resizer {
 public:
  Resizer(Node& node, bool is_old)
      : node_(node),
        is_old_(is_old),
        mode_(node.Choice("mode", {"nearest", "linear", "cubic"})),
        transform_(is_old ? "asymmetric"
                          : node.Choice("coordinate_transformation_mode",
                                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                         "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                         "tf_crop_and_resize"})),
        rounding_(node.Choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        antialias_(node.Flag("antialias")),
        excludes_outside_(node.Flag("exclude_outside")),
        cubic_a_(node.Float("cubic_coeff_a", -0.75)),
        filler_(node.Float("extrapolation_value", 0)),
        real_(node.In(0).dtype() == DType::kF64 && mode_ != "nearest" ? DType::kF64 : DType::kF32) {
  }

  Values Run() {
    const std::vector<Axis> axes = ReadAxes(node_, is_old_);
    const bool crops = transform_ == "tf_crop_and_resize";
    if (!crops) node_.IgnoreInput(1);  // The roi is for cropping alone.
    constexpr const char* kBadRoi = "needs a roi with a start and an end for each axis";
    if (crops &&
        (!node_.Input(1) || !node_.ExpectEqual(node_.In(1).sizes(), 2 * std::ssize(axes), kBadRoi)))
      return node_.Invalid(kBadRoi);
    if (!node_.ok()) return {};
    const Expr input = node_.In(0);
    Expr x = mode_ == "nearest" ? input : input.To(real_);
    llvm::SmallVector<std::pair<Expr, int64_t>> outside;
    for (auto [index, axis] : llvm::enumerate(axes)) {
      if (!crops && axis.stays) continue;
      if (axis.from == 0 && axis.to.least() > 0)
        return node_.Invalid("cannot enlarge an empty axis");
      const Expr at = crops ? CroppedSources(axis, index, axes.size()) : Sources(axis);
      if (crops) outside.push_back({~((at >= 0) & (at <= axis.from - 1)), axis.dim});
      x = mode_ == "nearest" ? Take(x, axis.dim, Nearest(at, axis).To(DType::kI32))
                             : Blend(x, at, axis);
    }
    x = As(x.is_float() && !input.is_float() ? RoundEven(x) : x, input);
    for (auto [marks, dim] : outside) x = Select(Along(marks, x, dim), filler_, x);
    return {x};
  }

 private:
  // The place in the input of each element of the result.
  Expr Sources(const Axis& axis) {
    const Expr i = expand::Iota(node_, real_, axis.to, 0);
    const Expr scale = axis.scale.To(real_), length = axis.length.To(real_);
    if (transform_ == "asymmetric") return i / scale;
    if (transform_ == "tf_half_pixel_for_nn") return Select(Equal(scale, 1), i, (i + 0.5) / scale);
    if (transform_ == "align_corners") return i * (axis.from - 1) / MaxSize(axis.to - 1, 1);
    const Expr at = (i + 0.5) / scale - 0.5;
    if (transform_ == "pytorch_half_pixel") return Select(HasOneElement(axis), 0, at);
    if (transform_ != "half_pixel_symmetric") return at;
    return at + (length - axis.to) / length * axis.from * 0.5;
  }

  Expr HasOneElement(const Axis& axis) { return Equal(node_.Number(axis.to, DType::kI64), 1); }

  Expr CroppedSources(const Axis& axis, int64_t index, int64_t count) {
    const Expr roi = node_.In(1).To(real_), start = Row(roi, 0, index),
               end = Row(roi, 0, count + index);
    const Expr i = expand::Iota(node_, real_, axis.to, 0);
    const Size last = axis.from - 1;
    return Select(HasOneElement(axis), (start + end) * 0.5 * last,
                  start * last + i * (end - start) * last / MaxSize(axis.to - 1, 1));
  }

  Expr Nearest(Expr at, const Axis& axis) const {
    if (is_old_) return Select(axis.scale < 1, Ceil(at), Floor(at));
    if (rounding_ == "round_prefer_floor") return Ceil(at - 0.5);
    if (rounding_ == "round_prefer_ceil") return Floor(at + 0.5);
    return rounding_ == "floor" ? Floor(at) : Ceil(at);
  }

  // Against aliasing, a filter that shrinks is stretched over more elements.
  Expr Blend(Expr x, Expr at, const Axis& axis) {
    constexpr int64_t kMaxUnrolledTaps = 4;
    if (axis.to == 0) return x.Sliced(axis.dim, 0, 0);
    const Expr is_empty = Equal(node_.Number(axis.to, DType::kI64), 0);
    const Expr density =
        antialias_ ? Select(is_empty, 1, Min(axis.scale.To(real_), 1)) : node_.Number(1, real_);
    const Size reach = node_.SizeIn(Ceil((mode_ == "cubic" ? 2 : 1) / density)), taps = 2 * reach;
    const Expr offsets = expand::Iota(node_, real_, {axis.to, taps}, 1) - (reach - 1);
    const Expr places = Along(Floor(at), offsets, 0) + offsets;
    const Expr distance = (places - Along(at, places, 0)) * density;
    Expr weights = mode_ == "cubic" ? CubicWeight(distance, cubic_a_) : Max(1 - Abs(distance), 0);
    if (excludes_outside_) weights = Select((places < 0) | (places >= axis.from), 0, weights);
    if (excludes_outside_ || antialias_) weights = weights / Unreduce(Sum(weights, 1), weights, 1);
    const Expr indices = places.To(DType::kI32);
    if (taps.is_open() || taps.fixed() > kMaxUnrolledTaps) {
      const Expr window = Take(x, axis.dim, indices);
      return Sum(
          window * x.With(node_.Broadcast(weights, window.sizes(), {axis.dim, axis.dim + 1})),
          axis.dim + 1);
    }
    if (!node_.ok()) return x;
    Expr sum;
    for (int64_t tap = 0; tap < taps.fixed(); ++tap) {
      const Expr near = Take(x, axis.dim, Row(indices, 1, tap));
      const Expr part = near * Along(Row(weights, 1, tap), near, axis.dim);
      sum = tap == 0 ? part : sum + part;
    }
    return sum;
  }

  Node& node_;
  const bool is_old_;  // Upsample, and Resize before opset 11.
  const std::string mode_, transform_, rounding_;
  const bool antialias_, excludes_outside_;
  const double cubic_a_, filler_;
  const DType real_;
};

constexpr Operator kOperators[] = {
    {"Resize", 1, [](Node& n) { return Resizer(n, n.opset() < 11).Run(); }},
    {"Upsample", 1, [](Node& n) { return Resizer(n, true).Run(); }},
};

}  // namespace

Operators ResizeOperators() { return kOperators; }

}  // namespace modelc::onnx
