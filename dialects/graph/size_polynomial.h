// The inside of an open Size: polynomials over factors, and the tables that keep one of each.

#ifndef MODELC_DIALECTS_GRAPH_SIZE_POLYNOMIAL_H_
#define MODELC_DIALECTS_GRAPH_SIZE_POLYNOMIAL_H_

#include "dialects/graph/size.h"

namespace modelc::sizes {

// It holds every int64_t exactly, and no product of sizes overflows it.
using Real = long double;

struct Range {
  Real least, most;
};

// What is worked out once, when a factor is made.
struct FactorFacts : SizeFactor {
  int depth = 0;             // Of the factors nested in it.
  uint64_t fingerprint = 0;  // The same in every process.
  Range range;
  Real typical = 0;
};

inline const FactorFacts& FactsOf(const SizeFactor* factor) {
  return static_cast<const FactorFacts&>(*factor);
}

// A sum of terms with different factors and no zero coefficient. Factors and terms are sorted, and
// the first term leads: it has the highest degree. Arithmetic throws SizeError on overflow.
class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(Size size);
  explicit Polynomial(llvm::ArrayRef<SizeTerm> terms);

  llvm::ArrayRef<SizeTerm> terms() const { return terms_; }
  Size ToSize() const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, int64_t b) { return a * Polynomial(Size(b)); }
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }

  // Long division: {quotient, remainder}.
  std::pair<Polynomial, Polynomial> DividedBy(const Polynomial& divisor) const;

 private:
  llvm::SmallVector<SizeTerm, 2> terms_;
};

// An order that is the same in every process.
bool Precedes(const SizeFactor* a, const SizeFactor* b);
uint64_t FingerprintOf(Size size);

// The size that is this factor, as it is, without simplifying.
Size SizeOfFactor(const SizeFactor& factor);
// The factor, if the size is nothing else.
const SizeFactor* AsFactor(Size size);

Range RangeOf(Size size);
Real TypicalOf(Size size);

// A number that the polynomial is never below. size_bounds.cc defines this.
Real LowerBound(const Polynomial& polynomial);

}  // namespace modelc::sizes

#endif  // MODELC_DIALECTS_GRAPH_SIZE_POLYNOMIAL_H_
