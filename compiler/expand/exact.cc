#include "compiler/expand/exact.h"

#include <cmath>
#include <numbers>

#include "compiler/expand/bits.h"

namespace modelc::expand {
namespace {

int FractionBits(Expr x) { return x.bits() == 32 ? 23 : 52; }
int Bias(Expr x) { return x.bits() == 32 ? 127 : 1023; }
Expr BitsOf(Expr x) { return x.BitsAs(SignedLike(x.dtype())); }

// The nearest integer that Scaled can take. That is enough to reach from 1 past every finite value.
Expr Exponent(Expr n) {
  const int most = 2 * (Bias(n) - 1);
  return Select(IsNan(n), 0, Min(Max(RoundEven(n), -most), most));
}

// x * 2^n, in two steps, since 2^n may be no normal number.
Expr Scaled(Expr x, Expr n) {
  auto power = [&](Expr k) {
    return ((k.To(SignedLike(x.dtype())) + Bias(x)) << FractionBits(x)).BitsAs(x.dtype());
  };
  const Expr half = Floor(n * 0.5);
  return x * power(half) * power(n - half);
}

// A rounded result, and exactly what it lacks.
struct Pair {
  Expr value, error;
};

Pair Sum(Expr a, Expr b) {
  const Expr sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// Each factor is split in halves, whose products are exact.
Pair Product(Expr a, Expr b) {
  auto split = [](Expr x) -> Pair {
    const int64_t unit = int64_t{1} << (FractionBits(x) / 2 + 1);
    const Expr high = ((BitsOf(x) + unit / 2) & -unit).BitsAs(x.dtype());
    return {high, x - high};
  };
  const auto [a_high, a_low] = split(a);
  const auto [b_high, b_low] = split(b);
  const Expr product = a * b;
  return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
}

// If the sum is inexact, its neighbour whose last bit is set. Rounding that again to fewer bits
// gives what rounding the exact sum would.
Expr SumRoundedToOdd(Expr a, Expr b) {
  const auto [sum, error] = Sum(a, b);
  const Expr bits = BitsOf(sum), truncated = Select((bits ^ BitsOf(error)) < 0, bits - 1, bits);
  return Select(Abs(error) > 0, (truncated | 1).BitsAs(sum.dtype()), sum);
}

// a * b + c, rounded once, if no step overflows or underflows. Below `least_normal`, it rounds as
// subnormals do, to the spacing of the numbers just above that.
Expr ProductPlus(Expr a, Expr b, Expr c, Expr least_normal) {
  const Pair product = Product(a, b), sum = Sum(product.value, c);
  const Expr rest = SumRoundedToOdd(product.error, sum.error);
  const Expr rounded =
      Select((Abs(rest) > 0) & (Abs(rest) < INFINITY), sum.value + rest, sum.value);
  const Expr offset = CopySign(least_normal, rounded);
  const Pair shifted = Sum(offset, sum.value);
  const Expr coarse = (shifted.value + SumRoundedToOdd(shifted.error, rest)) - offset;
  return Select(Abs(rounded) < least_normal, CopySign(coarse, rounded), rounded);
}

}  // namespace

Expr Exp2(Expr x) {
  const Expr n = Exponent(x);
  return Scaled(Exp((x - n) * std::numbers::ln2), n);
}

Expr Log2(Expr x) {
  const Expr n = Exponent(Log(x) * std::numbers::log2e);
  return n + Log(Scaled(x, -n)) * std::numbers::log2e;
}

Expr FusedMultiplyAdd(Expr a, Expr b, Expr c) {
  const Expr x = a.Widened(), y = b.Widened(), addend = c.Widened(), rough = x * y;
  // Near either end of the range, the terms are scaled so that every step stays exact.
  const int digits = FractionBits(x) + 1, growth = 2 * digits + 8;
  const double huge = std::ldexp(1.0, Bias(x) - 1), least_normal = std::ldexp(1.0, 1 - Bias(x));
  const Expr is_huge = Max(Abs(rough), Abs(addend)) >= huge;
  const Expr is_tiny = (Abs(rough) < std::ldexp(least_normal, 2 * digits)) &
                       (Abs(addend) < std::ldexp(least_normal, 3 * digits + 2));
  const Expr scale = Select(is_huge, 0.25, Select(is_tiny, x.Like(std::ldexp(1.0, growth)), 1));
  // The larger factor gives some of its size to the smaller, or splitting it could overflow.
  const Expr larger = Select(Abs(x) >= Abs(y), x, y), smaller = Select(Abs(x) >= Abs(y), y, x);
  const Expr share = Select(Abs(larger) >= huge, x.Like(4), 1);
  const Expr first = larger / share, second = smaller * (share * scale);
  // Beside a huge product, a small addend only breaks a tie, and must not vanish.
  const Expr third = Select(is_huge & (Abs(addend) < 1), addend, addend * scale);

  const Expr scaled =
      a.bits() < 32 ? SumRoundedToOdd(first * second, third)
                    : ProductPlus(first, second, third, Select(is_tiny, scale * least_normal, 0));
  // A product that rounds to zero keeps its sign, and one that overflows is still finite.
  const Expr is_vanishing = Equal(addend, 0) & Equal(rough, 0) & NotEqual(smaller, 0);
  const Expr is_outweighed =
      Equal(Abs(addend), INFINITY) & (Abs(x) < INFINITY) & (Abs(y) < INFINITY);
  return Select(is_vanishing, rough, Select(is_outweighed, addend, scaled / scale)).To(a.dtype());
}

}  // namespace modelc::expand
