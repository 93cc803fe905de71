// Resize and Upsample, one axis at a time.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

struct Axis {
  int64_t dim, from, to;
  float scale;
  float length;  // `to`, before it was rounded down.
};

bool IsGiven(Value input) { return input && CountOf(input) > 0; }

std::vector<Axis> ReadAxes(Node& node, bool is_old) {
  const ShapeRef shape = ShapeOf(node.Input(0));
  const Shape dims = node.Axes(node.Ints("axes", Sequence(0, shape.size())), shape.size());
  const std::string policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<double> numbers = node.Floats("scales");
  const bool has_sizes = !is_old && IsGiven(node.Input(3));
  if (has_sizes && IsGiven(node.Input(2))) node.Invalid("has both scales and sizes");
  if (const Value input = node.Input(has_sizes ? 3 : is_old ? 1 : 2)) {
    const HostTensor known = node.Known(input);
    for (int64_t i = 0; i < known.count(); ++i) numbers.push_back(known.DoubleAt(i));
  }
  if (numbers.size() != dims.size() ||
      !llvm::all_of(numbers, [](double n) { return n >= 0 && n < INT32_MAX; })) {
    node.Invalid("needs a scale or a size for each axis, and none that is negative");
    return {};
  }
  std::vector<Axis> axes;
  for (auto [dim, number] : llvm::zip(dims, numbers)) {
    const float given = static_cast<float>(number), from = static_cast<float>(shape[dim]);
    const float length = has_sizes ? given : std::min<float>(given * from, graph::kMaxElements);
    const bool stays = !has_sizes && given == 1;
    axes.push_back({dim, shape[dim],
                    stays ? shape[dim] : static_cast<int64_t>(has_sizes ? number : length),
                    has_sizes ? given / from : given, length});
  }
  if (!has_sizes || policy == "stretch") return axes;
  const auto [least, most] = std::ranges::minmax(axes, {}, &Axis::scale);
  for (Axis& axis : axes) {
    axis.scale = (policy == "not_larger" ? least : most).scale;
    axis.length = std::min<float>(graph::kMaxElements, axis.scale * static_cast<float>(axis.from));
    axis.to = std::llround(axis.length);
  }
  return axes;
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
    if (crops && (!node_.Input(1) || node_.In(1).shape() != ShapeRef(2 * std::ssize(axes))))
      return node_.Invalid("needs a roi with a start and an end for each axis");
    const Expr input = node_.In(0);
    Expr x = mode_ == "nearest" ? input : input.To(real_);
    llvm::SmallVector<std::pair<Expr, int64_t>> outside;
    for (auto [index, axis] : llvm::enumerate(axes)) {
      if (!crops && axis.scale == 1 && axis.to == axis.from) continue;
      if (axis.from == 0 && axis.to > 0) return node_.Invalid("cannot enlarge an empty axis");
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
    if (transform_ == "asymmetric") return i / axis.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (i + 0.5) / axis.scale;
    if (transform_ == "align_corners")
      return axis.to > 1 ? i * (axis.from - 1) / (axis.to - 1) : i.Like(0);
    if (transform_ == "pytorch_half_pixel" && axis.to == 1) return i.Like(0);
    const Expr at = (i + 0.5) / axis.scale - 0.5;
    if (transform_ != "half_pixel_symmetric") return at;
    return at + 0.5 * axis.from * (1 - static_cast<double>(axis.to) / axis.length);
  }

  Expr CroppedSources(const Axis& axis, int64_t index, int64_t count) {
    const Expr roi = node_.In(1).To(real_), start = Row(roi, 0, index),
               end = Row(roi, 0, count + index);
    if (axis.to == 1) return ((start + end) * 0.5 * (axis.from - 1)).Reshaped(1);
    const Expr i = expand::Iota(node_, real_, axis.to, 0);
    return start * (axis.from - 1) + i * (end - start) * (axis.from - 1) / (axis.to - 1);
  }

  Expr Nearest(Expr at, const Axis& axis) const {
    const std::string rounding = !is_old_ ? rounding_ : axis.scale < 1 ? "ceil" : "floor";
    if (rounding == "round_prefer_floor") return Ceil(at - 0.5);
    if (rounding == "round_prefer_ceil") return Floor(at + 0.5);
    return rounding == "floor" ? Floor(at) : Ceil(at);
  }

  // Against aliasing, a filter that shrinks is stretched over more elements.
  Expr Blend(Expr x, Expr at, const Axis& axis) {
    constexpr int64_t kMaxUnrolledTaps = 4;
    if (axis.to == 0) return x.Sliced(axis.dim, 0, 0);
    const double density = antialias_ ? std::min<double>(axis.scale, 1) : 1;
    const int64_t reach = std::ceil((mode_ == "cubic" ? 2 : 1) / density), taps = 2 * reach;
    const Expr offsets = expand::Iota(node_, real_, {axis.to, taps}, 1) - (reach - 1);
    const Expr places = Along(Floor(at), offsets, 0) + offsets;
    const Expr distance = (places - Along(at, places, 0)) * density;
    Expr weights = mode_ == "cubic" ? CubicWeight(distance, cubic_a_) : Max(1 - Abs(distance), 0);
    if (excludes_outside_) weights = Select((places < 0) | (places >= axis.from), 0, weights);
    if (excludes_outside_ || antialias_) weights = weights / Unreduce(Sum(weights, 1), weights, 1);
    const Expr indices = places.To(DType::kI32);
    if (taps > kMaxUnrolledTaps) {
      const Expr window = Take(x, axis.dim, indices);
      return Sum(
          window * x.With(node_.Broadcast(weights, window.shape(), {axis.dim, axis.dim + 1})),
          axis.dim + 1);
    }
    Expr sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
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
