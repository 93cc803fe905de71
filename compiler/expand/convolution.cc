// With a dilation of 2, even outputs meet real elements under some taps and odd outputs under the
// others. Each such phase is an ordinary convolution with its own taps, and the phases are
// interleaved:
//
//   input   a 0 b 0 c          kernel  p q r
//   even outputs  p·a + r·b, p·b + r·c     = [a b c] with [p r]
//   odd outputs   q·b, q·c                 = [b c] with [q]

#include "compiler/expand/convolution.h"

#include <numeric>

#include "compiler/expand/limits.h"

namespace modelc::expand {
namespace {

using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;
using mlir::Value;

class PhaseSplitter {
 public:
  PhaseSplitter(graph::Builder& builder, Value input, ShapeRef input_dilations, int64_t groups,
                graph::Summing summing)
      : builder_(builder),
        input_(input),
        input_dilations_(input_dilations),
        groups_(groups),
        summing_(summing) {}

  // Gives a result of `shape`. The dimensions before `dim` have no zeros left. `sliding.high` is
  // unused.
  Value Split(Value kernel, const graph::Sliding& sliding, const Sizes& shape, size_t dim) {
    if (graph::ElementCount(kernel) == 0 || llvm::is_contained(shape, 0) || !builder_.ok()) {
      const mlir::Type f32 = builder_.op_builder().getF32Type();
      return builder_.Splat(0, summing_.widens ? f32 : graph::ElementOf(input_), shape);
    }
    if (dim == input_dilations_.size()) return Convolve(kernel, sliding, shape);
    const int64_t gap = input_dilations_[dim], stride = sliding.strides[dim],
                  dilation = sliding.dilations[dim];
    if (gap == 1) return Split(kernel, sliding, shape, dim + 1);
    const int64_t axis = dim + 2, taps = SizesOf(kernel)[axis].fixed(),
                  tap_step = gap / std::gcd(gap, dilation);
    const int64_t phases =
        std::min(gap / std::gcd(gap, stride), std::max<int64_t>(shape[axis].most(), 1));
    Sizes part = shape;
    part[axis] = CeilDiv(shape[axis], phases);

    graph::Builder::Values parts;
    for (int64_t phase = 0; phase < phases; ++phase) {
      auto coordinate = [&](int64_t tap) {
        return phase * stride + tap * dilation - sliding.low[dim];
      };
      int64_t first = 0;
      while (first < taps && coordinate(first) % gap != 0)
        first = first + 1 < tap_step ? first + 1 : taps;  // The remainders then repeat.
      graph::Sliding own = sliding;
      own.strides[dim] = stride / std::gcd(gap, stride);
      own.dilations[dim] = dilation / std::gcd(gap, dilation);
      own.low[dim] = -coordinate(first) / gap;
      const Value own_taps = builder_.SliceDim(kernel, axis, first,
                                               llvm::divideCeil(taps - first, tap_step), tap_step);
      parts.push_back(Split(own_taps, own, part, dim + 1));
    }
    if (phases == 1) return parts[0];

    const Sizes spread =
        graph::Join(SizesRef(part).take_front(axis + 1), 1, SizesRef(part).drop_front(axis + 1));
    for (Value& value : parts) value = builder_.Reshape(value, spread);
    part[axis] *= phases;
    return builder_.SliceDim(builder_.Reshape(builder_.Concat(parts, axis + 1), part), axis, 0,
                             shape[axis]);
  }

 private:
  Value Convolve(Value kernel, graph::Sliding sliding, const Sizes& shape) {
    for (auto [dim, high] : llvm::enumerate(sliding.high)) {
      const Size reach = (shape[dim + 2] - 1) * sliding.strides[dim] +
                         (SizesOf(kernel)[dim + 2] - 1) * sliding.dilations[dim];
      // With an open size, this may give a few more positions than are needed.
      high = (reach + 1 - sliding.low[dim] - SizesOf(input_)[dim + 2]).most();
    }
    const Value result = builder_.Conv(input_, kernel, sliding, groups_, summing_);
    return builder_.Slice(result, Shape(shape.size(), 0), shape, Shape(shape.size(), 1));
  }

  graph::Builder& builder_;
  Value input_;
  ShapeRef input_dilations_;
  int64_t groups_;
  graph::Summing summing_;
};

// The extent of `count` elements that lie `step` apart.
Size Span(Size count, int64_t step) {
  if (count.is_open()) return (count - 1) * step + 1;
  return count == 0 ? 0 : graph::BoundedProduct({count.fixed() - 1, step}) + 1;
}

}  // namespace

Value DilatedConv(graph::Builder& builder, Value input, Value kernel, const graph::Sliding& sliding,
                  ShapeRef input_dilations, int64_t groups, graph::Summing summing) {
  constexpr int64_t kMaxPhases = 1 << 14;
  if (!IsWithin(builder, graph::BoundedProduct(input_dilations), kMaxPhases,
                "as the product of a transposed convolution's strides")) {
    return input;
  }
  Sizes shape = {SizesOf(input)[0], SizesOf(kernel)[0]};
  for (auto [dim, gap] : llvm::enumerate(input_dilations)) {
    const Size padded = sliding.low[dim] + Span(SizesOf(input)[dim + 2], gap) + sliding.high[dim];
    const Size room = padded - Span(SizesOf(kernel)[dim + 2], sliding.dilations[dim]);
    shape.push_back(padded.most() <= 0 || room.most() < 0 ? 0 : room / sliding.strides[dim] + 1);
  }
  return PhaseSplitter(builder, input, input_dilations, groups, summing)
      .Split(kernel, sliding, shape, 0);
}

}  // namespace modelc::expand
