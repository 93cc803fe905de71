#include "compiler/expand/fft.h"

#include "compiler/expand/limits.h"

namespace modelc::expand {
namespace {

// The tables of some lengths are as long as the transform.
constexpr int64_t kMaxLength = 1 << 24;

// The result has `parts` parts, with `size` elements along `dim`. 16-bit floats are taken in f32.
Tensor MakeOp(const Tensor& x, int64_t dim, int64_t length, bool inverse, int parts, int64_t size) {
  Builder& builder = x.builder();
  if (!IsWithin(builder, length, kMaxLength, "points in a Fourier transform")) return x;
  const Tensor wide = x.Map([](Expr part) { return part.Widened(); });
  Sizes shape(x.sizes());
  shape[dim] = size;
  const llvm::SmallVector<mlir::Type> types(parts, graph::WithSizes(graph::TypeOf(wide.re), shape));
  auto op = graph::FftOp::create(builder.op_builder(), builder.location(), types, wide.parts(), dim,
                                 length, inverse);
  if (failed(op->getName().verifyInvariants(op))) builder.MarkFailed();
  return Tensor(builder, op.getResults()).Map([&](Expr part) { return part.To(x.re.dtype()); });
}

Tensor ComplexFft(const Tensor& x, int64_t dim, bool inverse) {
  if (!x.builder().ok()) return x;
  const int64_t length = x.sizes()[dim].fixed();
  return MakeOp(x.Complexified(), dim, length, inverse, 2, length);
}

}  // namespace

Tensor Fft(const Tensor& x, int64_t dim) { return ComplexFft(x, dim, /*inverse=*/false); }

Tensor InverseFft(const Tensor& x, int64_t dim) { return ComplexFft(x, dim, /*inverse=*/true); }

Tensor HalfFft(const Tensor& x, int64_t dim) {
  if (!x.builder().ok()) return x;
  const int64_t length = x.sizes()[dim].fixed(), half = length / 2 + 1;
  return x.is_complex() ? Fft(x, dim).Sliced(dim, 0, half)
                        : MakeOp(x, dim, length, /*inverse=*/false, 2, half);
}

Expr InverseHalfFft(const Tensor& half, int64_t dim, int64_t length) {
  return MakeOp(half.Complexified(), dim, length, /*inverse=*/true, 1, length).re;
}

}  // namespace modelc::expand
