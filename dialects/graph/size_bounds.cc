// Finds a lower bound of a polynomial, by replacing one factor after another with what bounds it.
//
// Adding up the ranges of the terms is not enough where they depend on each other. To show that
// the remainder n - 8·(n / 8) is never negative, the quotient is replaced by the exact n/8, which
// is no less. That leaves n - n.

#include <cmath>

#include "dialects/graph/size_polynomial.h"
#include "llvm/ADT/STLExtras.h"

namespace modelc::sizes {
namespace {

using Kind = SizeFactor::Kind;

// A minimum or a maximum doubles the work, so the search stops after this many replacements.
constexpr int kMostSteps = 48;

Real BoundByRanges(const Polynomial& polynomial) {
  Real sum = 0;
  for (const SizeTerm& term : polynomial.terms()) {
    Range product = {static_cast<Real>(term.coefficient), static_cast<Real>(term.coefficient)};
    for (const SizeFactor* factor : term.factors) {
      const Range range = FactsOf(factor).range;
      const auto [least, most] =
          std::minmax({product.least * range.least, product.least * range.most,
                       product.most * range.least, product.most * range.most});
      product = {least, most};
    }
    sum += product.least;
  }
  return sum;
}

// The one in which no other is nested, or null if there are only symbols.
const SizeFactor* OutermostFactor(const Polynomial& polynomial) {
  const SizeFactor* outermost = nullptr;
  for (const SizeTerm& term : polynomial.terms()) {
    for (const SizeFactor* factor : term.factors) {
      if (factor->kind != Kind::kSymbol && (!outermost || Precedes(outermost, factor)))
        outermost = factor;
    }
  }
  return outermost;
}

class Search {
 public:
  Real LowerBound(const Polynomial& polynomial) {
    const Real plain = BoundByRanges(polynomial);
    const SizeFactor* factor = OutermostFactor(polynomial);
    if (!factor || ++steps_ > kMostSteps) return plain;
    // The polynomial is weight · factor + rest.
    const auto [weight, rest] = polynomial.DividedBy(Polynomial(SizeTerm{1, {factor}}));
    return std::max(plain, factor->kind == Kind::kQuotient ? WithQuotient(*factor, weight, rest)
                                                           : WithChoice(*factor, weight, rest));
  }

 private:
  static bool IsNeverNegative(const Polynomial& weight) { return BoundByRanges(weight) >= 0; }

  Real WithQuotient(const SizeFactor& quotient, const Polynomial& weight, const Polynomial& rest) {
    const bool adds = IsNeverNegative(weight);
    if (!adds && !IsNeverNegative(weight * -1)) return -INFINITY;
    const Range range = FactsOf(&quotient).range;
    const Real extreme = adds ? range.least : range.most;
    Real bound = -INFINITY;
    if (quotient.rhs.is_fixed()) {
      const int64_t divisor = quotient.rhs.fixed();
      const Polynomial multiple = Polynomial(quotient.lhs) - Polynomial(adds ? divisor - 1 : 0);
      bound = std::ceil(LowerBound(weight * multiple + rest * divisor) / divisor);
    }
    if (std::abs(extreme) <= INT32_MAX)
      bound = std::max(bound, LowerBound(weight * static_cast<int64_t>(extreme) + rest));
    return bound;
  }

  Real WithChoice(const SizeFactor& choice, const Polynomial& weight, const Polynomial& rest) {
    const Real with_lhs = LowerBound(weight * Polynomial(choice.lhs) + rest);
    const Real with_rhs = LowerBound(weight * Polynomial(choice.rhs) + rest);
    const bool takes_greater =
        IsNeverNegative(choice.kind == Kind::kMaximum ? weight : weight * -1);
    return takes_greater ? std::max(with_lhs, with_rhs) : std::min(with_lhs, with_rhs);
  }

  int steps_ = 0;
};

}  // namespace

Real LowerBound(const Polynomial& polynomial) {
  try {
    return Search().LowerBound(polynomial);
  } catch (const SizeError&) {  // Clearing the divisors has overflowed a coefficient.
    return BoundByRanges(polynomial);
  }
}

}  // namespace modelc::sizes
