// Operators that pick elements.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/slice.h"

namespace modelc::onnx {
namespace {

using graph::kMaxElements;

Values Gather(Node& node) {
  const Expr input = node.In(0), indices = node.In(1);
  const int64_t axis = node.Axis(node.Int("axis", 0), input.rank());
  if (!node.ok()) return {};
  const Size size = input.sizes()[axis];
  if (const std::optional<HostTensor> only = SplatOf(indices); only && indices.rank() == 0) {
    const int64_t index = only->IntegerAt(0);
    if (const int64_t most = std::min(size.most(), kMaxElements); index >= -most && index < most) {
      node.Require(size - (index < 0 ? -index : index + 1),
                   "an index is out of range for an axis of size " + size.ToString());
      return {Row(input, axis, index < 0 ? index + size : index)};
    }
  }
  return {Take(input, axis, CheckedIndices(node, indices, size))};
}

Values GatherElements(Node& node) {
  const Expr input = node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", 0), input.rank());
  if (!node.HasRanks({-1, input.rank()})) return {};
  return {TakeAlong(input, axis, CheckedIndices(node, node.Input(1), input.sizes()[axis]))};
}

Values GatherNd(Node& node) {
  const auto at = SubscriptsOf(node, node.Input(0), node.Input(1), node.Int("batch_dims", 0));
  return at ? Values{node.Gather(node.Input(0), at->starts, at->indexed, at->window)} : Values();
}

// Pads one axis with elements of its own.
Value PadFromInside(Node& node, Expr input, int64_t axis, Size low, Size high,
                    const std::string& mode) {
  const Size size = input.sizes()[axis];
  if (size == 0) node.Invalid("cannot take its padding from an empty axis");
  Expr at = expand::Iota(node, DType::kI64, low + size + high, 0) - low;
  if (mode == "wrap") {
    at = Wrapped(at, size);
  } else if (mode == "reflect" && size.most() > 1) {
    at = Abs(at) % MaxSize(2 * size - 2, 1);
    at = Min(at, 2 * size - 2 - at);
  }
  return Take(input, axis, at);  // Its clamping is the edge mode.
}

Values Pad(Node& node) {
  Value input = node.Input(0);
  const int64_t rank = RankOf(input);
  const std::string mode = node.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Shape listed = node.Input(1) ? Shape() : node.Ints("pads");
  const Sizes pads = node.Input(1) ? node.FollowInput(1) : Sizes(listed.begin(), listed.end());
  const Shape axes = node.Axes(node.IntsFrom(3).value_or(Sequence(0, rank)), rank);
  if (pads.size() != 2 * axes.size()) return node.Invalid("needs two pads for each axis");
  const Value value = node.Scalar(2, ElementOf(input), node.Float("value", 0));
  auto defined = [&](Size amount) -> Size {
    if (amount.is_open()) return node.sizes().Define(amount, node);
    return std::clamp(amount.fixed(), -kMaxElements, kMaxElements);
  };
  Sizes low(rank, 0), high(rank, 0);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    low[axis] = defined(pads[i]);
    high[axis] = defined(pads[i + axes.size()]);
  }
  if (mode == "constant") return {node.Pad(input, value, low, high)};
  for (int64_t axis = 0; axis < rank && node.ok(); ++axis) {
    const Size front = MaxSize(-low[axis], 0), back = MaxSize(-high[axis], 0);
    input = node.SliceDim(input, axis, front, SizesOf(input)[axis] - front - back);
    if (node.ok() && (low[axis].most() > 0 || high[axis].most() > 0)) {
      input =
          PadFromInside(node, node.Wrap(input), axis, low[axis] + front, high[axis] + back, mode);
    }
  }
  return {input};
}

Values CenterCropPad(Node& node) {
  const Expr input = node.In(0);
  const Sizes sizes = node.SizesFrom(1);
  const Shape axes = node.Axes(node.Ints("axes", Sequence(0, input.rank())), input.rank());
  if (sizes.size() != axes.size()) return node.Invalid("needs a size for each axis");
  Sizes low(input.rank(), 0), high = low;
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    const Size growth =
        (size.least() > kMaxElements ? kMaxElements + 1 : size) - input.sizes()[axis];
    low[axis] = MaxSize(growth, 0) / 2 - MaxSize(-growth, 0) / 2;
    high[axis] = growth - low[axis];
  }
  return {node.Pad(input, node.Splat(0, ElementOf(input)), low, high)};
}

Values Trilu(Node& node) {
  const Expr input = node.In(0);
  if (input.rank() < 2) return node.Invalid("needs a matrix");
  auto iota = [&](int64_t dim) {
    return expand::Iota(node, DType::kI64, input.sizes().take_back(2), dim);
  };
  const Expr column = iota(1), diagonal = column - iota(0), k = node.Scalar(1, ElementOf(column));
  return {Select(node.Flag("upper", true) ? diagonal >= k : diagonal <= k, input, 0)};
}

Values ReverseSequence(Node& node) {
  const Expr input = node.In(0), lengths = node.In(1).To(DType::kI64);
  const Shape axes = node.Axes({node.Int("batch_axis", 1), node.Int("time_axis", 0)}, input.rank());
  if (!node.HasRanks({-1, 1})) return {};
  node.Assert((lengths >= 0) & (lengths <= input.sizes()[axes[1]]),
              "a sequence's length is out of range");
  const Expr time = expand::Iota(node, DType::kI64, input.sizes(), axes[1]),
             end = Along(lengths, input, axes[0]);
  return {TakeAlong(input, axes[1], Select(time < end, end - 1 - time, time))};
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", 2, CenterCropPad},
    {"Gather", 2, Gather},
    {"GatherElements", 2, GatherElements},
    {"GatherND", 2, GatherNd},
    {"Pad", 1, Pad},
    {"ReverseSequence", 2, ReverseSequence},
    {"Slice", 1, Slice},
    {"Trilu", 1, Trilu},
};

}  // namespace

Operators IndexingOperators() { return kOperators; }

}  // namespace modelc::onnx
