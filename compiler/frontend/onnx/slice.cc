#include "compiler/frontend/onnx/slice.h"

#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {
namespace {

using graph::kMaxElements;

// Exporters write numbers from this one up for "to the end".
constexpr int64_t kFarthest = 1'000'000'000;

// Slices one axis. The node's lists have its start and its end at `index`.
class AxisSlicer {
 public:
  AxisSlicer(Node& node, Expr input, int64_t axis, int64_t index)
      : node_(node), input_(input), axis_(axis), index_(index), size_(input.sizes()[axis]) {
    node.sizes().AddDimension(size_, node);
  }

  Expr Run(int64_t given_step) {
    if (size_ == 0) return input_;
    if (const std::optional<Size> length = given_step == 1 ? MovingLength() : std::nullopt)
      return MovingWindow(*length);
    const int64_t longest = std::clamp<int64_t>(size_.most(), 1, kMaxElements);
    const int64_t step = std::clamp(given_step, -longest, longest), back = step < 0 ? 1 : 0;
    const Size start = Position(1, "starts"), end = Position(2, "ends"), last = size_ - back;
    // An empty slice may start anywhere. Left as it is, x[1:] has the same size as x[:-1].
    const bool is_plain = step > 0 && size_.is_open() && IsCount(start);
    const Size first = is_plain ? start : Clamped(start, 0, last), stop = Clamped(end, -back, last);
    Size length = Greater(CeilDiv(step < 0 ? first - stop : stop - first, std::abs(step)), 0);
    if (KnownSizes::HasUnknowns(length)) length = MinSize(length, size_);  // This bounds it.
    const Size from = Defined(KnownSizes::HasUnknowns(first) ? MaxSize(first, 0) : first);
    return input_.With(node_.SliceDim(input_, axis_, from, Defined(length), step));
  }

 private:
  bool IsCount(Size size) { return node_.sizes().IsCount(size, node_); }
  Size Lesser(Size a, Size b) { return IsCount(b - a) ? a : IsCount(a - b) ? b : MinSize(a, b); }
  Size Greater(Size a, Size b) { return IsCount(a - b) ? a : IsCount(b - a) ? b : MaxSize(a, b); }
  Size Defined(Size size) { return node_.sizes().Define(size, node_); }
  Size Followed(size_t input) { return node_.sizes().Follow(node_.Input(input))[index_]; }

  // The length of a slice whose start changes from run to run, if its end keeps its distance.
  std::optional<Size> MovingLength() {
    if (!node_.Input(1) || !node_.Input(2) || node_.IsConstant(node_.Input(1))) return std::nullopt;
    const Size start = Followed(1), end = Followed(2);
    if (start.is_fixed() || end.is_fixed()) return std::nullopt;
    const Size length = end - start;
    if (length.is_open() || length.fixed() < 0 || SurelyLess(size_, length)) return std::nullopt;
    // A size as the start is a position only if it picks rows of a table.
    if (!KnownSizes::HasUnknowns(start))
      return size_.is_fixed() && IsCount(start) ? std::optional(length) : std::nullopt;
    // If the given start already lets it reach over an end, it does decide the shape.
    const std::optional<HostTensor> given = node_.known().Peek(node_.Input(1));
    const int64_t now = given ? given->IntegerAt(index_) : 0;
    return now >= 0 && !SurelyLess(size_ - length, now) ? std::optional(length) : std::nullopt;
  }

  Expr MovingWindow(Size length) {
    const std::string message =
        "a slice of " + length.ToString() + " leaves an axis of size " + size_.ToString();
    if (const Size start = Followed(1); !KnownSizes::HasUnknowns(start)) {
      node_.Require(size_ - length - start, message);
      return input_.Sliced(axis_, start, length);
    }
    const Expr start = ElementAt(node_.In(1), index_);
    node_.Assert((start >= 0) & (start <= size_ - length), message);
    Values starts(input_.rank());
    starts[axis_] = start;
    return input_.With(node_.DynamicSlice(input_, starts, Replaced(input_.sizes(), axis_, length)));
  }

  // The start or the end, small enough for arithmetic. ±kMaxElements are beyond any axis.
  Size Position(size_t input, std::string_view attribute) {
    const Size position = node_.Input(input) ? node_.sizes().Specialise(Followed(input), node_)
                                             : node_.Ints(attribute)[index_];
    if (position.is_open()) {
      const bool is_small = position.least() >= -kMaxElements && position.most() <= kMaxElements;
      if (is_small || !KnownSizes::HasUnknowns(position)) return position;
      const Expr element = ElementAt(node_.In(input), index_);
      return node_.sizes().Follow(Min(Max(element, -kMaxElements), kMaxElements))[0];
    }
    const int64_t number = std::clamp(position.fixed(), -kMaxElements, kMaxElements);
    const int64_t reach = std::abs(number);
    if (size_.is_fixed() || reach < kFarthest || reach == kMaxElements) return number;
    node_.ExpectAtMost(size_ + 1, reach, "has an axis that is longer than its end allows for");
    return number < 0 ? -kMaxElements : kMaxElements;
  }

  // A position, counted from the front. `most` wins if the axis is empty.
  Size Clamped(Size position, Size least, Size most) {
    if (position == kMaxElements) return most;
    if (position == -kMaxElements) return Lesser(least, most);
    const Size from_front = Lesser(position, most);
    if (IsCount(position)) return from_front;
    return IfLess(position, 0, Lesser(Greater(position + size_, least), most), from_front);
  }

  Node& node_;
  const Expr input_;
  const int64_t axis_, index_;
  const Size size_;
};

}  // namespace

Values Slice(Node& node) {
  Expr result = node.In(0);
  auto count_of = [&](size_t input, std::string_view attribute) {
    const Value list = node.Input(input);
    if (list ? graph::IsFloat(list) : !node.Has(attribute))
      node.Invalid("needs integers as its " + llvm::Twine(attribute));
    return list ? static_cast<size_t>(CountOf(list)) : node.Ints(attribute).size();
  };
  const size_t count = count_of(1, "starts");
  if (std::cmp_greater(count, result.rank()))
    return node.Invalid("has more starts than its input has axes");
  const Shape axes =
      node.Axes(node.IntsFrom(3, "axes").value_or(Sequence(0, count)), result.rank());
  const Shape steps = node.IntsFrom(4).value_or(Shape(count, 1));
  if (!llvm::all_equal({count, count_of(2, "ends"), axes.size(), steps.size()}) ||
      llvm::is_contained(steps, 0)) {
    return node.Invalid("needs as many ends, axes and steps as starts, and no step of 0");
  }
  for (auto [index, axis, step] : llvm::enumerate(axes, steps)) {
    if (node.ok()) result = AxisSlicer(node, result, axis, index).Run(step);
  }
  return {result};
}

}  // namespace modelc::onnx
