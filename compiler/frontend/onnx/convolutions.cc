// Convolutions, and their transposes.

#include "compiler/expand/convolution.h"
#include "compiler/frontend/onnx/contraction.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/windows.h"

namespace modelc::onnx {
namespace {

using graph::Sliding;

Values WithBias(Node& node, Expr y) { return {node.Input(2) ? y + Along(node.In(2), y, 1) : y}; }

Values Conv(Node& node) {
  const std::optional<Shape> window = WindowOfWeights(node, node.Input(1));
  const std::optional<PaddedSliding> sliding =
      window ? ReadPaddedSliding(node, *window) : std::nullopt;
  if (!sliding) return {};
  const Size depth = graph::Product(SizesOf(node.Input(1)).drop_front());
  return WithBias(node, Contract(node, depth, 0, 1, [&](Value x, Value weights) {
                    const Value padded = sliding->Padded(node.Wrap(x), node.Splat(0, ElementOf(x)));
                    return node.Conv(padded, weights, sliding->fixed(), node.Int("group", 1));
                  }));
}

// The convolution of the spread-out input with the mirrored weights.
Values ConvTranspose(Node& node) {
  const Expr x = node.In(0), weights = node.In(1);
  const std::optional<Shape> window = WindowOfWeights(node, weights);
  const std::optional<Sliding> given = window ? ReadSliding(node, *window) : std::nullopt;
  if (!given) return {};
  const size_t rank = window->size();
  const std::string mode = AutoPad(node);
  const Shape extra = node.Ints("output_padding", Shape(rank, 0)),
              wanted = node.Ints("output_shape");
  const int64_t groups = node.Int("group", 1);
  const Size channels = weights.sizes()[0];
  auto is_size = [](int64_t size) { return size >= 0 && size < INT32_MAX; };
  if (extra.size() != rank || (!wanted.empty() && wanted.size() < rank) ||
      !llvm::all_of(Join(extra, wanted), is_size)) {
    return node.Invalid("has an output_padding or an output_shape that does not fit its input");
  }
  constexpr const char* kMisfit = "has weights or groups that do not fit its channels";
  if (groups < 1 || !node.ExpectEqual({channels, channels % groups}, {x.sizes()[1], 0}, kMisfit))
    return node.Invalid(kMisfit);
  Sliding sliding{Shape(rank, 1), given->dilations};
  Shape fronts, backs;
  for (auto [dim, size] : llvm::enumerate(x.sizes().drop_front(2))) {
    const int64_t span = SpanOf(*window, *given, dim), stride = given->strides[dim];
    if ((size * stride).least() > graph::kMaxElements)
      return node.Invalid("gives more than 2^44 elements");
    int64_t front = mode == "VALID" ? 0 : given->low[dim],
            back = mode == "VALID" ? 0 : given->high[dim];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size length = wanted.empty() ? size * stride : wanted[wanted.size() - rank + dim];
      const int64_t excess = ((size - 1) * stride + span + extra[dim] - length).fixed();
      front = (std::max<int64_t>(excess, 0) + (mode == "SAME_UPPER" ? 0 : 1)) / 2;
      back = excess - front;
    }
    sliding.low.push_back(span - 1 - front);
    sliding.high.push_back(span - 1 - back + extra[dim]);
    fronts.push_back(front);
    backs.push_back(back);
  }
  if (mode != "NOTSET" && wanted.empty()) CheckPadsAgree(node, Join(fronts, backs));
  const Size features = weights.sizes()[1];
  const Expr kernel =
      Moved(weights.Reshaped(Join(groups, channels / groups, features, *window)), 2, 1)
          .Reshaped(Join(groups * features, channels / groups, *window));
  const Value mirrored = node.Reverse(kernel, Sequence(2, rank + 2));
  if (!node.ok()) return {};
  return WithBias(
      node, x.With(expand::DilatedConv(node, x, mirrored, sliding, given->strides, groups, {})));
}

// A depthwise convolution of the input behind its history. It also gives the next history.
Values CausalConvWithState(Node& node) {
  if (!node.HasRanks({3, 3, 1, 3})) return {};
  const Expr x = node.In(0), weights = node.In(1);
  const bool activates = node.Choice("activation", {"none", "silu", "swish"}) != "none";
  const int64_t dilation = node.Int("dilation", 1), taps = weights.sizes()[2].fixed();
  if (dilation < 1 || taps < 1) return node.Invalid("needs a positive dilation and kernel size");
  const int64_t history = graph::BoundedProduct({taps - 1, dilation});
  const Sizes state = Replaced(x.sizes(), 2, history);
  const Expr past = node.Input(3) ? node.In(3) : node.Number(0, x.dtype(), state);
  if (!node.ExpectEqual(past.sizes(), state, "needs a past_state of " + graph::Show(state)))
    return {};
  const Expr all = x.With(node.Concat({past, x}, 2));
  const Sliding sliding{{1}, {taps == 1 ? 1 : dilation}, {0}, {0}};
  Expr y = x.With(node.Conv(all.Widened(), weights.Widened(), sliding, weights.sizes()[0].fixed()));
  if (node.Input(2)) y = y + Along(node.In(2).Widened(), y, 1);
  return {As(activates ? y * Logistic(y) : y, x), all.Sliced(2, x.sizes()[2], history)};
}

// Adds each column, which is one place of a sliding window, back into the image.
Values Col2Im(Node& node) {
  if (!node.HasRanks({3, 1, 1})) return {};
  const Expr columns = node.In(0);
  const Sizes image = node.SizesFrom(1);
  const Shape window = *node.IntsFrom(2);
  if (image.size() != window.size() || image.empty())
    return node.Invalid("needs a block size for each size of the image");
  const std::optional<Sliding> sliding = ReadSliding(node, window);
  if (!sliding) return {};
  const Sizes leading = {columns.sizes()[0], columns.sizes()[1] / graph::BoundedProduct(window)};
  const Value zeros = node.Splat(0, ElementOf(columns), Join(leading, image));
  if (!node.ok()) return {};
  const int64_t rank = std::ssize(image);
  Sizes shape = Join(leading, window);
  for (auto [dim, size] : llvm::enumerate(image)) {
    const Size room = sliding->low[dim] + size + sliding->high[dim] - SpanOf(window, *sliding, dim);
    shape.push_back(room / sliding->strides[dim] + 1);
  }
  Values places;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const Expr tap = expand::Iota(node, DType::kI64, shape, 2 + dim) * sliding->dilations[dim];
    const Expr start =
        expand::Iota(node, DType::kI64, shape, 2 + rank + dim) * sliding->strides[dim];
    places.push_back(start + tap - sliding->low[dim]);
  }
  return node.Scatter(zeros, columns.Reshaped(shape).value, places, Sequence(2, 2 + rank),
                      Join(0, 1, Shape(rank, graph::kNoDim)),
                      [&](ValueRange a, ValueRange b) { return Values{node.Add(a[0], b[0])}; });
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", 2, CausalConvWithState},
    {"Col2Im", 3, Col2Im},
    {"Conv", 2, Conv},
    {"ConvTranspose", 2, ConvTranspose},
};

}  // namespace

Operators ConvolutionOperators() { return kOperators; }

}  // namespace modelc::onnx
