#include "compiler/expand/exact.h"

#include <cmath>
#include <numbers>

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
  if (a.bits() < 32) return SumRoundedToOdd(a.Widened() * b.Widened(), c.Widened()).To(a.dtype());
  const Pair product = Product(a, b), sum = Sum(product.value, c);
  const Expr rest = SumRoundedToOdd(product.error, sum.error);
  return Select((Abs(rest) > 0) & (Abs(rest) < INFINITY), sum.value + rest, sum.value);
}

}  // namespace modelc::expand
