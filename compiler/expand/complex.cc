#include "compiler/expand/complex.h"

namespace modelc::expand {

using graph::Predicate;

Tensor Bilinear(const Tensor& a, const Tensor& b,
                llvm::function_ref<mlir::Value(Expr, Expr)> product) {
  if (!b.is_complex()) return a.Map([&](Expr part) { return product(part, b.re); });
  const Tensor by_real = b.Map([&](Expr part) { return product(a.re, part); });
  if (!a.is_complex()) return by_real;
  const Tensor by_imaginary = b.Map([&](Expr part) { return product(a.im, part); });
  return {by_real.re - by_imaginary.im, by_real.im + by_imaginary.re};
}

Tensor operator-(const Tensor& z) {
  return z.Map([](Expr x) { return -x; });
}
Tensor operator+(const Tensor& a, const Tensor& b) {
  return a.Zip(b, [](Expr x, Expr y) { return x + y; });
}
Tensor operator-(const Tensor& a, const Tensor& b) {
  return a.Zip(b, [](Expr x, Expr y) { return x - y; });
}
Tensor operator*(const Tensor& a, const Tensor& b) {
  return Bilinear(a, b, [](Expr x, Expr y) { return x * y; });
}
Tensor Conjugate(const Tensor& z) { return z.is_complex() ? Tensor(z.re, -z.im) : z; }

// Smith's method: scaling by the divisor's larger part avoids squaring it.
Tensor operator/(const Tensor& a, const Tensor& b) {
  auto over = [](const Tensor& z, Expr divisor) {
    return z.Map([&](Expr x) { return x / divisor; });
  };
  if (!b.is_complex()) return over(a, b.re);
  // The sums below reach twice the largest part, so the largest finite numbers are halved first.
  const Tensor dividend = a.Complexified();
  const double half_of_most = b.re.bits() == 64 ? 0x1p1023 : 0x1p127;
  const Expr largest = Max(Max(Abs(dividend.re), Abs(dividend.im)), Max(Abs(b.re), Abs(b.im)));
  const Expr scale = Select(largest >= half_of_most, largest.Like(0.5), 1);
  const Expr is_flat = Abs(b.re) >= Abs(b.im);
  const Expr large = Select(is_flat, b.re, b.im), small = Select(is_flat, b.im, b.re);
  // Two infinite parts have a direction too, and leave zero of a finite dividend.
  const Expr ratio =
      Select(Equal(Abs(small), Abs(large)), Sign(small) * Sign(large), small / large);
  const Tensor direction(Select(is_flat, 1, ratio), -Select(is_flat, ratio, 1));
  return Select(Equal(large, 0), over(dividend, large),
                over(a * Tensor(scale) * direction, large * scale + small * scale * ratio));
}

Tensor Select(Expr condition, const Tensor& yes, const Tensor& no) {
  return yes.Zip(no, [&](Expr a, Expr b) { return Select(condition, a, b); });
}

Expr Compare(Predicate predicate, const Tensor& a, const Tensor& b) {
  const Tensor parts =
      a.Zip(b, [&](Expr x, Expr y) { return x.builder->Compare(predicate, x, y); });
  return parts.is_complex() ? Select(Equal(a.re, b.re), parts.im, parts.re) : parts.re;
}

Tensor Max(const Tensor& a, const Tensor& b) {
  return a.is_complex() ? Select(Compare(Predicate::kGe, a, b), a, b) : Max(a.re, b.re);
}

Tensor Min(const Tensor& a, const Tensor& b) {
  return a.is_complex() ? Select(Compare(Predicate::kLe, a, b), a, b) : Min(a.re, b.re);
}

}  // namespace modelc::expand
