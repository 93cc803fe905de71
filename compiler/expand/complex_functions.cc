// Functions of a complex argument. No intermediate value overflows or vanishes before the result
// does. Infinities, NaN and signed zeros give what Annex G of the C standard says, as in NumPy.

#include <cmath>
#include <numbers>

#include "compiler/expand/bits.h"
#include "compiler/expand/complex.h"
#include "compiler/expand/special.h"

namespace modelc::expand::complex {
namespace {

namespace real = modelc::expand;
using std::numbers::ln2;
using std::numbers::pi;

// Beyond this, 1 is lost beside the square.
constexpr double kHuge = 0x1p28;
// Beyond this, e^-x is lost beside e^x.
constexpr double kOneSided = 20;

Tensor TimesI(const Tensor& z) { return {-z.im, z.re}; }
Tensor OverI(const Tensor& z) { return {z.im, -z.re}; }
Tensor Plus(const Tensor& z, double number) { return {z.re + number, z.im}; }
Tensor Scaled(const Tensor& z, double factor) { return z * z.re.Like(factor); }
Expr IsInfinite(Expr x) { return Equal(real::Abs(x), INFINITY); }
Expr IsZero(const Tensor& z) { return Equal(z.re, 0) & Equal(z.im, 0); }
Expr IsHuge(const Tensor& z) { return (real::Abs(z.re) > kHuge) | (real::Abs(z.im) > kHuge); }
Expr LargerPart(const Tensor& z) { return Max(real::Abs(z.re), real::Abs(z.im)); }
Expr SignOf(Expr x) { return CopySign(x.Like(1), x); }

// A factor of exactly zero wins even over an infinity or a NaN.
Expr Times(Expr a, Expr b) {
  return Select(Equal(a, 0) | Equal(b, 0), CopySign(a.Like(0), SignOf(a) * SignOf(b)), a * b);
}

// e^x · factor, where e^x alone may overflow.
Expr ExpTimes(Expr x, Expr factor) {
  const Expr root = real::Exp(x * 0.5);
  return Select(IsNan(factor) & IsFinite(x), factor, Times(root, Times(root, factor)));
}

// An angle that is not finite has no cosine, but leaves an infinite size infinite.
Expr CosineFor(Expr size, Expr angle) {
  return Select(IsInfinite(size) & ~IsFinite(angle), 1, real::Cos(angle));
}

Expr SinhTimes(Expr x, Expr factor) {
  return Select(real::Abs(x) > kOneSided, ExpTimes(real::Abs(x), factor * SignOf(x) * 0.5),
                Times(real::Sinh(x), factor));
}

Expr CoshTimes(Expr x, Expr factor) {
  return Select(real::Abs(x) > kOneSided, ExpTimes(real::Abs(x), factor * 0.5),
                Times(real::Cosh(x), factor));
}

// log |z|, without |z| itself.
Expr LogSize(const Tensor& z) {
  const Expr large = LargerPart(z);
  const Expr ratio = Select(Equal(large, 0), 0, Min(real::Abs(z.re), real::Abs(z.im)) / large);
  return Select(IsInfinite(z.re) | IsInfinite(z.im), INFINITY,
                real::Log(large) + real::Log1p(ratio * ratio) * 0.5);
}

// The parts that arcsine and arccosine are made of, after Kahan's "Branch Cuts for Complex
// Elementary Functions". Far from the origin, the sine of w is about e^(-iw) / 2.
struct InverseSine {
  explicit InverseSine(const Tensor& z)
      : below(Sqrt(Plus(-z, 1))),
        above(Sqrt(Plus(z, 1))),
        height(Select(IsHuge(z), LogSize(z) + ln2,
                      real::Abs(real::Asinh((Conjugate(below) * above).im)))) {}

  Tensor below, above;  // The roots of 1 - z and 1 + z.
  Expr height;          // The size of the result's imaginary part.
};

}  // namespace

Tensor Abs(const Tensor& z) { return Hypot(z.re, z.im); }

Tensor Sign(const Tensor& z) {
  const Tensor near_one = z / LargerPart(z);
  const Expr along_re = IsInfinite(z.re) & IsFinite(z.im),
             along_im = IsInfinite(z.im) & IsFinite(z.re);
  const Tensor unit =
      near_one.Map([&](Expr part) { return part / Hypot(near_one.re, near_one.im); });
  return Select(IsZero(z), z.re.Like(0),
                Select(along_re, Tensor(SignOf(z.re), z.im * 0),
                       Select(along_im, Tensor(z.re * 0, SignOf(z.im)), unit)));
}

Tensor Sqrt(const Tensor& z) {
  // The sum must not overflow, nor small parts lose digits, so z is scaled by the square of
  // `scale`.
  const Expr scale = Select(LargerPart(z) < 1 / kHuge, z.re.Like(0x1p32), 0.5);
  const Tensor scaled = z * (scale * scale);
  const Expr root = real::Sqrt((real::Abs(scaled.re) + Abs(scaled).re) * 0.5) / scale;
  const Expr large = Select(IsInfinite(z.im), INFINITY, root);
  const Expr small =
      Select(Equal(large, 0), 0, Select(IsInfinite(z.im), large, real::Abs(z.im) / (large * 2)));
  return {Select(z.re < 0, small, large), CopySign(Select(z.re < 0, large, small), z.im)};
}

Tensor Cbrt(const Tensor& z) {
  const Expr size =
      Select(IsHuge(z), real::Cbrt(Abs(Scaled(z, 0.125)).re) * 2, real::Cbrt(Abs(z).re));
  const Expr angle = real::Atan2(z.im, z.re) / 3;
  return {Times(size, real::Cos(angle)), Times(size, real::Sin(angle))};
}

Tensor Exp(const Tensor& z) {
  return {ExpTimes(z.re, CosineFor(z.re, z.im)), ExpTimes(z.re, real::Sin(z.im))};
}

Tensor Expm1(const Tensor& z) {
  const Tensor whole = Exp(z);
  const Expr half_sine = real::Sin(z.im * 0.5);
  const Expr near = real::Expm1(z.re) * real::Cos(z.im) - half_sine * half_sine * 2;
  return {Select(real::Abs(z.re) > 1, whole.re - 1, near), whole.im};
}

Tensor Log(const Tensor& z) { return {LogSize(z), real::Atan2(z.im, z.re)}; }

Tensor Log1p(const Tensor& z) {
  const Tensor log = Log(Plus(z, 1));
  return {Select(Abs(z).re < 0.5, real::Log1p(z.re * (z.re + 2) + z.im * z.im) * 0.5, log.re),
          log.im};
}

// The exponential of whichever of z and -z cannot overflow.
Tensor Logistic(const Tensor& z) {
  const Tensor small = Exp(Select(z.re < 0, z, -z));
  return Select(z.re < 0, small, z.re.Like(1)) / Plus(small, 1);
}

Tensor Pow(const Tensor& z, const Tensor& w) {
  const Tensor power =
      Select(IsZero(z) & (w.re > 0), z.re.Like(0), Exp(Bilinear(w, Log(z), Times)));
  return Select(IsZero(w), z.re.Like(1), power);
}

Tensor Sinh(const Tensor& z) {
  return {SinhTimes(z.re, CosineFor(z.re, z.im)), CoshTimes(z.re, real::Sin(z.im))};
}
Tensor Cosh(const Tensor& z) {
  return {CoshTimes(z.re, CosineFor(z.re, z.im)), SinhTimes(z.re, real::Sin(z.im))};
}

Tensor Tanh(const Tensor& z) {
  const Expr hyperbolic = real::Tanh(z.re), circular = real::Tan(z.im), cosh = real::Cosh(z.re);
  const Expr mixed = hyperbolic * circular, divisor = mixed * mixed + 1;
  const Expr re = hyperbolic * (circular * circular + 1) / divisor,
             im = circular / cosh / cosh / divisor;
  return {
      Select(IsInfinite(z.re) | Equal(z.re, 0), hyperbolic, re),
      Select(Equal(z.im, 0), z.im, Select(IsInfinite(z.re), CopySign(im.Like(0), circular), im))};
}

Tensor Sin(const Tensor& z) { return OverI(Sinh(TimesI(z))); }
Tensor Cos(const Tensor& z) { return Cosh(TimesI(z)); }
Tensor Tan(const Tensor& z) { return OverI(Tanh(TimesI(z))); }

Tensor Asin(const Tensor& z) {
  const InverseSine parts(z);
  const Expr angle =
      real::Atan2(z.re, Select(IsHuge(z), real::Abs(z.im), (parts.below * parts.above).re));
  return {Select(Equal(z.re, 0), z.re, angle), CopySign(parts.height, z.im)};
}

Tensor Acos(const Tensor& z) {
  const InverseSine parts(z);
  const Expr angle = Select(IsHuge(z), real::Atan2(real::Abs(z.im), z.re),
                            real::Atan2(parts.below.re, parts.above.re) * 2);
  return {Select(Equal(z.re, 0), pi / 2, angle), CopySign(parts.height, -z.im)};
}

Tensor Acosh(const Tensor& z) {
  const Tensor arccosine = Acos(z);
  return {real::Abs(arccosine.im), CopySign(arccosine.re, z.im)};
}

Tensor Asinh(const Tensor& z) { return OverI(Asin(TimesI(z))); }

// Half of log((1 + z) / (1 - z)), in the first quadrant, from which the others follow by symmetry.
Tensor Atanh(const Tensor& z) {
  const Expr x = real::Abs(z.re), y = real::Abs(z.im), gap = (1 - x) * (1 - x) + y * y;
  // Beside the pole at 1, the gap may vanish, and the two logarithms cannot cancel.
  const Expr re = Select(gap < 0.25, (LogSize({1 + x, y}) - LogSize({1 - x, y})) * 0.5,
                         real::Log1p(x * 4 / gap) * 0.25);
  const Tensor near(re, real::Atan2(y * 2, (1 - x) * (1 + x) - y * y) * 0.5);
  // Far out it is 1 / z + iπ / 2.
  const Tensor inverse = Tensor(x.Like(1)) / Tensor(x, y);
  const Tensor far(Select(IsInfinite(x) | IsInfinite(y), 0, inverse.re),
                   Select(IsInfinite(y), 0, inverse.im) + pi / 2);
  const Tensor result = Select(IsHuge(z), far, near);
  return {CopySign(Select(Equal(x, 0), 0, result.re), z.re), CopySign(result.im, z.im)};
}

Tensor Atan(const Tensor& z) { return OverI(Atanh(TimesI(z))); }

// Only the ratio of the two matters, so they are scaled to keep their squares in range.
Tensor Atan2(const Tensor& y, const Tensor& x) {
  const Expr scale = Max(LargerPart(x), LargerPart(y));
  const Tensor a = x / scale, b = y / scale;
  return OverI(Log((a + TimesI(b)) / Sqrt(a * a + b * b)));
}

}  // namespace modelc::expand::complex
