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

Value PaddedSliding::Padded(Expr x, Value filler) const {
  auto open_part = [&](SizesRef amounts) {
    Sizes part(x.rank() - amounts.size(), 0);
    for (const Size amount : amounts) part.push_back(amount.is_open() ? amount : 0);
    return part;
  };
  if (!x.builder->ok() || !SizesRef(Join(low, high)).is_open()) return x;
  return x.builder->Pad(x, filler, open_part(low), open_part(high));
}

Sliding PaddedSliding::fixed() const {
  auto fixed_part = [](Size amount) { return amount.is_open() ? 0 : amount.fixed(); };
  return {strides, dilations, llvm::map_to_vector<6>(low, fixed_part),
          llvm::map_to_vector<6>(high, fixed_part)};
}

std::optional<PaddedSliding> ReadPaddedSliding(Node& node, ShapeRef window) {
  const SizesRef input = SizesOf(node.Input(0));
  if (input.size() != window.size() + 2) {
    node.Invalid("has a window " + graph::Show(window) + " that does not fit its input " +
                 graph::Show(input));
  }
  const std::string mode = AutoPad(node);
  const std::optional<Sliding> given = ReadSliding(node, window);
  if (!given) return std::nullopt;
  PaddedSliding sliding{given->strides, given->dilations, Sizes(SizesRef(given->low)),
                        Sizes(SizesRef(given->high))};
  if (mode == "NOTSET") return sliding;
  for (auto [dim, size] : llvm::enumerate(input.drop_front(2))) {
    const int64_t stride = sliding.strides[dim];
    const Size reach = (CeilDiv(size, stride) - 1) * stride + SpanOf(window, sliding, dim);
    const Size total = mode == "VALID" ? 0 : MaxSize(reach - size, 0);
    sliding.low[dim] = (mode == "SAME_LOWER" ? total + 1 : total) / 2;
    sliding.high[dim] = total - sliding.low[dim];
  }
  CheckPadsAgree(node, Join(sliding.low, sliding.high));
  return sliding;
}

void CheckPadsAgree(Node& node, SizesRef automatic) {
  const Shape pads = node.Ints("pads");
  if (llvm::all_of(pads, [](int64_t pad) { return pad == 0; })) return;
  node.ExpectEqual(
      Sizes(pads.begin(), pads.end()), automatic,
      "has the pads " + graph::Show(pads) + ", but its auto_pad gives " + graph::Show(automatic));
}

std::optional<Shape> WindowOfWeights(Node& node, Value weights) {
  if (RankOf(weights) < 3 || RankOf(weights) != RankOf(node.Input(0))) {
    node.Invalid("has weights " + graph::Show(SizesOf(weights)) + " that do not fit its input " +
                 graph::Show(SizesOf(node.Input(0))));
    return std::nullopt;
  }
  const SizesRef window = SizesOf(weights).drop_front(2);
  const Shape stated = node.Ints("kernel_shape");
  if (node.Has("kernel_shape") &&
      !node.ExpectEqual(window, Sizes(stated.begin(), stated.end()),
                        "has a kernel_shape that its weights do not have")) {
    return std::nullopt;
  }
  return Shape(window.fixed());
}

}  // namespace modelc::onnx
