// A scatter would fill the result with zeros, and then update it one window after another. Here
// each element instead asks the few windows that cover it whether they chose it. With a stride of
// 2, even and odd elements lie under different taps, so each such phase is a sum of its own, and
// the phases are interleaved. With three taps, where g(w, t) is the value of window w if it chose
// its tap t, and otherwise 0:
//
//   element 2w       g(w, 0) + g(w - 1, 2)
//   element 2w + 1   g(w, 1)
//
// All of that fuses into whatever reads the gradient. Only the choices are stored, usually in one
// byte each.

#include "compiler/expand/pooling.h"

#include <optional>
#include <set>

namespace modelc::expand {
namespace {

// A window of 5×5 or of 3×3×3 still fits one kernel.
constexpr int64_t kMostTaps = 32;

// How far each tap's position is from the first tap's.
std::set<uint64_t> TapOffsets(const Windows& windows) {
  std::set<uint64_t> offsets = {0};
  for (auto [taps, dilation, pitch] :
       llvm::zip(windows.window, windows.sliding.dilations, windows.pitches)) {
    for (uint64_t offset : std::set(offsets)) {
      for (int64_t tap = 1; tap < taps; ++tap)
        offsets.insert(offset + static_cast<uint64_t>(tap * dilation) * pitch);
    }
  }
  return offsets;
}

// In the narrowest type whose wrapping still tells the taps apart.
Expr Narrowed(Expr offset, const Windows& windows) {
  const std::set<uint64_t> offsets = TapOffsets(windows);
  for (const DType dtype : {DType::kU8, DType::kU16}) {
    std::set<uint64_t> wrapped;
    for (uint64_t each : offsets) wrapped.insert(each % (uint64_t{1} << 8 * SizeOf(dtype)));
    if (wrapped.size() == offsets.size()) return offset.To(dtype);
  }
  return offset;
}

// The offset of the tap that each window chose.
Expr ChosenOffsets(const Windows& windows, Expr chosen) {
  for (auto [dim, pitch] : llvm::enumerate(windows.pitches)) {
    if (pitch == 0) continue;
    const Expr number = Iota(*chosen.builder, chosen.dtype(), chosen.sizes(), dim);
    const Expr first = number * windows.sliding.strides[dim] - windows.sliding.low[dim];
    chosen = chosen - first * pitch;
  }
  return Narrowed(chosen, windows);
}

// Sums what the windows give through those of their taps whose coordinates before `dim` make
// `offset`. The result counts windows along the dimensions before `dim`, and elements from there
// on.
Expr Spread(const Windows& windows, Expr chosen_offsets, Expr source, size_t dim, uint64_t offset) {
  if (dim == windows.shape.size())
    return Select(Equal(chosen_offsets, offset), source, 0).Widened();
  Builder& builder = *source.builder;
  const int64_t stride = windows.sliding.strides[dim];
  const Size count = source.sizes()[dim], length = CeilDiv(windows.shape[dim], stride);
  Sizes shape = graph::Join(source.sizes().take_front(dim), length,
                            SizesRef(windows.shape).drop_front(dim + 1));
  const mlir::Type element = graph::ElementOf(source.Widened());

  llvm::SmallVector<Expr> phases;
  for (int64_t phase = 0; phase < stride; ++phase) {
    std::optional<Expr> sum;
    for (int64_t tap = 0; tap < windows.window[dim]; ++tap) {
      const int64_t reach = tap * windows.sliding.dilations[dim];
      const int64_t distance = phase + windows.sliding.low[dim] - reach;
      // Element i of the phase lies under this tap of window i + shift.
      const int64_t shift = distance / stride;
      if (distance % stride != 0 || shift >= count.most() || -shift >= length.most()) continue;
      const Expr given = Spread(windows, chosen_offsets, source, dim + 1,
                                offset + static_cast<uint64_t>(reach) * windows.pitches[dim]);
      Sizes low(shape.size(), 0), high = low;
      low[dim] = -shift;
      high[dim] = length - count + shift;
      const Expr shifted = source.With(builder.Pad(given, builder.Splat(0, element), low, high));
      sum = sum ? *sum + shifted : shifted;
    }
    phases.push_back(sum ? *sum : source.With(builder.Splat(0, element, shape)));
  }
  if (stride == 1 || !builder.ok()) return phases[0];
  shape[dim] *= stride;
  return Stack(phases, dim + 1).Reshaped(shape).Sliced(dim, 0, windows.shape[dim]);
}

}  // namespace

bool CanAddToChosen(const Windows& windows) {
  return !llvm::is_contained(windows.shape, 0) &&
         graph::BoundedProduct(windows.window) <= kMostTaps &&
         graph::BoundedProduct(windows.sliding.strides) <= kMostTaps;
}

Expr AddToChosen(const Windows& windows, Expr chosen, Expr source) {
  // The sum starts from zero, which turns -0 into 0.
  return (Spread(windows, ChosenOffsets(windows, chosen), source, 0, 0) + 0).To(source.dtype());
}

}  // namespace modelc::expand
