#include "compiler/frontend/onnx/windows.h"

namespace modelc::onnx {

using graph::Sliding;

std::optional<Sliding> ReadSliding(Node& node, ShapeRef window) {
  const size_t rank = window.size();
  const Shape strides = node.Ints("strides", Shape(rank, 1));
  const Shape dilations = node.Ints("dilations", Shape(rank, 1));
  const Shape pads = node.Ints("pads", Shape(2 * rank, 0));
  auto within = [](ShapeRef values, size_t count, int64_t least) {
    return values.size() == count &&
           llvm::all_of(values, [&](int64_t value) { return value >= least && value < INT32_MAX; });
  };
  if (!within(window, rank, 1) || !within(strides, rank, 1) || !within(dilations, rank, 1) ||
      !within(pads, 2 * rank, 0)) {
    node.Invalid("has strides, dilations or pads that do not fit its window " +
                 graph::Show(window));
  }
  if (!node.ok()) return std::nullopt;
  return Sliding{strides, dilations, Shape(ShapeRef(pads).take_front(rank)),
                 Shape(ShapeRef(pads).drop_front(rank))};
}

std::optional<Sliding> ReadPaddedSliding(Node& node, ShapeRef window) {
  const ShapeRef input = ShapeOf(node.Input(0));
  if (input.size() != window.size() + 2) {
    node.Invalid("has a window " + graph::Show(window) + " that does not fit its input " +
                 graph::Show(input));
  }
  const std::string mode = AutoPad(node);
  std::optional<Sliding> sliding = ReadSliding(node, window);
  if (!sliding || mode == "NOTSET") return sliding;
  for (auto [dim, size] : llvm::enumerate(input.drop_front(2))) {
    const int64_t stride = sliding->strides[dim];
    const int64_t reach =
        (llvm::divideCeilSigned(size, stride) - 1) * stride + SpanOf(window, *sliding, dim);
    const int64_t total = mode == "VALID" ? 0 : std::max<int64_t>(reach - size, 0);
    sliding->low[dim] = (mode == "SAME_LOWER" ? total + 1 : total) / 2;
    sliding->high[dim] = total - sliding->low[dim];
  }
  CheckPadsAgree(node, Join(sliding->low, sliding->high));
  return sliding;
}

void CheckPadsAgree(Node& node, ShapeRef automatic) {
  const Shape pads = node.Ints("pads");
  if (ShapeRef(pads) == automatic || llvm::all_of(pads, [](int64_t pad) { return pad == 0; }))
    return;
  node.Invalid("has the pads " + graph::Show(pads) + ", but its auto_pad gives " +
               graph::Show(automatic));
}

std::optional<Shape> WindowOfWeights(Node& node, Value weights) {
  if (RankOf(weights) < 3 || RankOf(weights) != RankOf(node.Input(0))) {
    node.Invalid("has weights " + graph::Show(ShapeOf(weights)) + " that do not fit its input " +
                 graph::Show(ShapeOf(node.Input(0))));
    return std::nullopt;
  }
  const Shape window(ShapeOf(weights).drop_front(2));
  if (window == node.Ints("kernel_shape", window)) return window;
  node.Invalid("has a kernel_shape that its weights do not have");
  return std::nullopt;
}

}  // namespace modelc::onnx
