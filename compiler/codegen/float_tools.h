// What the functions of math.h are made from.

#ifndef MODELC_COMPILER_CODEGEN_FLOAT_TOOLS_H_
#define MODELC_COMPILER_CODEGEN_FLOAT_TOOLS_H_

#include <functional>

#include "compiler/codegen/val.h"
#include "compiler/polynomial.h"

namespace modelc::math {

// The first for f32, the second for f64.
template <typename T>
T ByType(const Val& x, T single, T twice) {
  return x.dtype == DType::kF32 ? single : twice;
}

inline int FractionBits(const Val& x) { return ByType(x, 23, 52); }
inline int ExponentBias(const Val& x) { return ByType(x, 127, 1023); }
inline double SmallestNormal(const Val& x) { return ByType(x, 0x1p-126, 0x1p-1022); }
inline Val BitsOf(Val x) { return Bitcast(x, SignedLike(x.dtype)); }

// A polynomial in x that approximates `function` between `low` and `high`. In f32, higher terms are
// taken in pairs, since one chain of FMAs would leave the processor waiting for each.
inline Val Approximate(Val x, const std::function<long double(long double)>& function, double low,
                       double high, int degree) {
  const std::vector<double> coefficients = FitPolynomial(function, low, high, degree);
  auto term = [&](int power) { return x.Like(coefficients[power]); };
  Val sum = term(degree);
  int power = degree - 1;
  if (degree >= 4 && x.dtype == DType::kF32) {
    const Val square = x * x;
    sum = Fma(sum, x, term(power--));
    for (; power >= 2; power -= 2) sum = Fma(sum, square, Fma(x, term(power), term(power - 1)));
  }
  for (; power >= 0; --power) sum = Fma(sum, x, term(power));
  return sum;
}

// Adding this rounds a small float to an integer, which then lies in the sum's lowest bits.
inline double RoundingShift(const Val& x) { return ByType(x, 0x1.8p23, 0x1.8p52); }

// A number with twice the precision: high + low.
struct Pair {
  Val high, low;
};

inline Pair ExactSum(Val a, Val b) {
  const Val sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

inline Pair ExactProduct(Val a, Val b) {
  const Val product = a * b;
  return {product, Fma(a, b, -product)};
}

}  // namespace modelc::math

#endif  // MODELC_COMPILER_CODEGEN_FLOAT_TOOLS_H_
