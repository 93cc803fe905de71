// graph-rewrite-filter-gradients: makes the gradient of a depthwise convolution's filter a
// depthwise convolution too, whose vectors lie along the channels.
//
// It arrives as a grouped convolution. Each channel is a group with one result for each tap of the
// filter, which sums over the images and their pixels. As a contraction, that would fill one column
// of each tile. For N images of C channels, there are two ways to write it:
//
//   side by side   [1, N·C, H, W] with [N·C, 1, H, W], and then a sum over N
//   stacked        [1, C, N, H, W] with [C, 1, N, H, W]
//
// Neither moves an element of a channels-last image. The first has more results to share between
// threads, and shorter sums, but a vector must not straddle two images.

#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Join;
using graph::Sequence;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

// A stacked sum is one chain of dependent additions. With fewer channels in its vector, the
// contraction is faster on the CPU.
constexpr int64_t kLeastStackedChannels = 32;

bool IsDepthwiseFilterGradient(graph::ConvOp conv) {
  // The images and their pixels would become groups and taps, which cannot be open.
  if (graph::HasOpenSizes(conv)) return false;
  const ShapeRef kernel = ShapeOf(conv.getKernel()), result = ShapeOf(conv);
  const int64_t groups = conv.getGroups();
  return graph::IsFloat(conv) && groups > 1 && kernel[0] == groups && kernel[1] > 1 &&
         result[0] == 1 &&
         graph::Product(kernel.drop_front(2)) > graph::Product(result.drop_front(2));
}

graph::Sliding SlidingOf(graph::ConvOp conv) {
  return {Shape(conv.getStrides()), Shape(conv.getDilations()), Shape(conv.getLow()),
          Shape(conv.getHigh())};
}

// From [C, N, pixels...] to [N·C, pixels...], by way of an order in which the channels stay last.
Value SideBySide(Value images, Builder& builder) {
  const ShapeRef shape = ShapeOf(images), pixels = shape.drop_front(2);
  const int64_t rank = std::ssize(shape);
  const Value joined = builder.Reshape(builder.Transpose(images, Join(Sequence(2, rank), 1, 0)),
                                       Join(pixels, shape[0] * shape[1]));
  return builder.Transpose(joined, Join(rank - 2, Sequence(0, rank - 2)));
}

// In these two, `images` is the input as [C, N, pixels...].

Value SumSideBySide(graph::ConvOp conv, Value images, Builder& builder) {
  const int64_t channels = ShapeOf(images)[0], count = ShapeOf(images)[1];
  const Value input = SideBySide(images, builder), kernel = SideBySide(conv.getKernel(), builder);
  const Value parts =
      builder.Conv(builder.Reshape(input, Join(1, ShapeOf(input))),
                   builder.Reshape(kernel, Join(count * channels, 1, ShapeOf(kernel).drop_front())),
                   SlidingOf(conv), count * channels,
                   {.widens = graph::ElementBytes(graph::ElementOf(input)) == 2});
  return builder.Reduce<graph::AddOp>(
      builder.Reshape(parts, Join(count, channels, ShapeOf(conv).drop_front(2))), 0);
}

Value SumStacked(graph::ConvOp conv, Value images, Builder& builder) {
  const ShapeRef kernel = ShapeOf(conv.getKernel());
  const graph::Sliding own = SlidingOf(conv);
  return builder.Conv(
      builder.Reshape(images, Join(1, ShapeOf(images))),
      builder.Reshape(conv.getKernel(), Join(kernel[0], 1, kernel.drop_front())),
      {Join(1, own.strides), Join(1, own.dilations), Join(0, own.low), Join(0, own.high)},
      kernel[0], {.widens = graph::ElementOf(conv) != graph::ElementOf(images)});
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, int64_t lanes) {
  bool ok = true, has_changed = false;
  function.walk([&](graph::ConvOp conv) {
    const bool is_side_by_side = conv.getGroups() % lanes == 0;
    if (!IsDepthwiseFilterGradient(conv) ||
        (!is_side_by_side && conv.getGroups() < kLeastStackedChannels)) {
      return;
    }
    mlir::OpBuilder ops(conv);
    Builder builder(ops, conv.getLoc());
    const Value images = builder.Reshape(
        conv.getInput(),
        Join(ShapeOf(conv.getKernel()).take_front(2), ShapeOf(conv.getInput()).drop_front(2)));
    const Value sums = (is_side_by_side ? SumSideBySide : SumStacked)(conv, images, builder);
    const Value result =
        builder.Convert(builder.Reshape(sums, ShapeOf(conv)), graph::ElementOf(conv));
    ok &= builder.ok();
    if (!builder.ok()) return;
    conv.replaceAllUsesWith(result);
    conv.erase();
    has_changed = true;
  });
  return ok && has_changed ? ApplyRewrites(function) : mlir::success(ok);
}

}  // namespace

Pass RewriteFilterGradients(int64_t lanes) {
  return {"graph-rewrite-filter-gradients",
          "Makes the filter gradients of depthwise convolutions depthwise too",
          [lanes](mlir::func::FuncOp function) { return RunOn(function, lanes); }};
}

}  // namespace modelc
