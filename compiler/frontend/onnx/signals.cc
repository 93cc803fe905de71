// Fourier transforms, and the windows and filters around them.

#include <numbers>

#include "compiler/expand/fft.h"
#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

using expand::Tensor;

// The last dimension holds a real number, or the two parts of a complex one.
std::optional<Tensor> SignalOf(Node& node) {
  const Expr x = node.In(0).Widened();
  const int64_t last = x.rank() - 1;
  if (last > 0 && ElementCount(x) != 0 && x.sizes()[last].fixed() == 1)
    return Tensor(Row(x, last, 0));
  if (last > 0 && ElementCount(x) != 0 && x.sizes()[last].fixed() == 2)
    return Tensor(Row(x, last, 0), Row(x, last, 1));
  node.Invalid("needs a signal whose last size is 1 or 2, not " + graph::Show(x.sizes()));
  return std::nullopt;
}

Values Interleaved(Node& node, const Tensor& z) {
  if (!node.ok()) return {};
  return {As(expand::Stack({z.re, z.im}, z.rank()), node.Input(0))};
}

Values Dft(Node& node) {
  const std::optional<Tensor> signal = SignalOf(node);
  if (!signal) return {};
  const int64_t given =
      node.Input(2) ? node.KnownInteger(2) : node.Int("axis", node.opset() < 20 ? 1 : -2);
  const int64_t axis = node.Axis(given, signal->rank() + 1);
  if (axis == signal->rank()) return node.Invalid("cannot transform its last axis");
  const bool inverse = node.Flag("inverse"), one_sided = node.Flag("onesided"),
             to_real = inverse && one_sided;
  const Size size = signal->sizes()[axis];
  const int64_t length =
      node.Input(1) ? node.KnownInteger(1) : (to_real ? 2 * size - 2 : size).fixed();
  if (length < 1) return node.Invalid("needs a positive length");
  const Tensor x = signal->Map(
      [&](Expr part) { return Resized(part, axis, to_real ? length / 2 + 1 : length); });
  if (!inverse) return Interleaved(node, one_sided ? HalfFft(x, axis) : Fft(x, axis));
  if (!to_real) return Interleaved(node, InverseFft(x, axis));
  const Expr real = InverseHalfFft(x, axis, length);
  return {As(real.Reshaped(Join(real.sizes(), 1)), node.Input(0))};
}

Values Stft(Node& node) {
  // PyTorch leaves out the last dimension of a real signal.
  const std::optional<Tensor> signal = node.In(0).rank() == 2      ? Tensor(node.In(0).Widened())
                                       : node.HasRanks({3, -1, 1}) ? SignalOf(node)
                                                                   : std::nullopt;
  if (!signal) return {};
  const Size size = signal->sizes()[1];
  const int64_t step = node.KnownInteger(1);
  const int64_t length = node.Input(3)   ? node.KnownInteger(3)
                         : node.Input(2) ? CountOf(node.Input(2))
                                         : size.fixed();
  constexpr const char* kMisfit = "has frames that do not fit its signal";
  if (step < 1 || length < 1 || !node.ExpectAtMost(length, size, kMisfit))
    return node.Invalid(kMisfit);
  const Sizes frames = {signal->sizes()[0], (size - length) / step + 1, length};
  const mlir::Value starts =
      node.Broadcast(expand::Iota(node, DType::kI64, frames[1], 0) * step, frames, 1);
  Tensor x = signal->Map([&](Expr part) { return node.Gather(part, starts, 1, {0, 2}); });
  if (node.Input(2)) x = x * Tensor(node.In(2).Widened());
  return Interleaved(node, node.Flag("onesided", true) ? HalfFft(x, 2) : Fft(x, 2));
}

// A sum of cosines of rising frequencies.
Values Window(Node& node, llvm::ArrayRef<double> weights) {
  const DType dtype = DTypeOf(node.ElementOr("output_datatype", node.Element(DType::kF32)));
  const Size size = node.SizeFrom(0), period = node.Flag("periodic", true) ? size : size - 1;
  const Expr places = expand::Iota(node, dtype == DType::kF64 ? dtype : DType::kF32, size, 0);
  constexpr double kTurn = 2 * std::numbers::pi;
  const Expr angle =
      period.is_fixed() ? places * (kTurn / period.fixed()) : places * kTurn / period;
  Expr sum = angle.Like(weights[0]);
  for (size_t k = 1; k < weights.size(); ++k) sum = sum + Cos(angle * k) * weights[k];
  return {sum.To(dtype)};
}

Values HammingWindow(Node& node) {
  if (node.opset() < 29) return Window(node, {25.0 / 46, -21.0 / 46});
  return Window(node, {node.Float("alpha", 0.54F), -node.Float("beta", 0.46F)});
}

// Triangles whose corners are the bins of evenly spaced mels.
Values MelWeightMatrix(Node& node) {
  const Size length = node.SizeFrom(1);
  const Sizes shape = {length / 2 + 1, node.SizeFrom(0)};
  auto scalar = [&](size_t input) { return node.Scalar(input, node.Element(DType::kF32)); };
  const Expr low = Log1p(scalar(3) / 700), step = (Log1p(scalar(4) / 700) - low) / (shape[1] + 2);
  auto corner = [&](int offset) {
    const Expr hertz =
        Expm1((expand::Iota(node, DType::kF32, shape, 1) + offset) * step + low) * 700;
    return Floor(hertz * (length + 1) / scalar(2));
  };
  const Expr bin = expand::Iota(node, DType::kF32, shape, 0), left = corner(0), top = corner(1),
             right = corner(2);
  const Expr slope = Select(bin < top, (bin - left) / (top - left), (right - bin) / (right - top));
  return {node.Convert(Select(Equal(bin, top), 1, Max(slope, 0)),
                       node.ElementOr("output_datatype", ElementOf(bin)))};
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", 1, [](Node& n) { return Window(n, {0.42, -0.5, 0.08}); }},
    {"DFT", 1, Dft},
    {"HammingWindow", 1, HammingWindow},
    {"HannWindow", 1, [](Node& n) { return Window(n, {0.5, -0.5}); }},
    {"MelWeightMatrix", 5, MelWeightMatrix},
    {"STFT", 2, Stft},
};

}  // namespace

Operators SignalOperators() { return kOperators; }

}  // namespace modelc::onnx
