#include "dialects/graph/size.h"

#include <numeric>

#include "dialects/graph/size_polynomial.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/Support/MathExtras.h"

namespace modelc {
namespace {

using Kind = SizeFactor::Kind;
using sizes::Polynomial;
using sizes::RangeOf;
using sizes::Real;

int64_t Saturated(Real value) { return std::clamp<Real>(value, INT64_MIN, INT64_MAX); }

// Whether b - a is always at least `gap`.
bool HasGap(Size a, Size b, int gap) {
  if (RangeOf(b).least - RangeOf(a).most >= gap) return true;
  if (a.is_fixed() || b.is_fixed()) return false;
  return RangeOf(b - a).least >= gap;
}

// A factor that can have only one value is that value.
Size Make(Kind kind, Size lhs, Size rhs) {
  const Size size = sizes::SizeOfFactor({.kind = kind, .lhs = lhs, .rhs = rhs});
  return size.least() == size.most() ? size.least() : size;
}

Size Choose(Kind kind, Size a, Size b) {
  if (SurelyAtMost(a, b)) return kind == Kind::kMinimum ? a : b;
  if (SurelyAtMost(b, a)) return kind == Kind::kMinimum ? b : a;
  if (sizes::FingerprintOf(b) < sizes::FingerprintOf(a)) std::swap(a, b);
  return Make(kind, a, b);
}

// Whole multiples of the divisor move out of the quotient, common factors cancel, and a quotient of
// a quotient becomes one.
Size DivideByFixed(Size dividend, int64_t divisor) {
  llvm::SmallVector<SizeTerm> wholes, rests;
  int64_t common = divisor;
  for (const SizeTerm& term : dividend.terms()) {
    wholes.push_back({llvm::divideFloorSigned(term.coefficient, divisor), term.factors});
    rests.push_back({llvm::mod(term.coefficient, divisor), term.factors});
    if (!term.factors.empty()) common = std::gcd(common, rests.back().coefficient);
  }
  for (SizeTerm& term : rests) term.coefficient /= common;
  divisor /= common;
  const Size whole = Polynomial(wholes).ToSize(), rest = Polynomial(rests).ToSize();
  if (rest.is_fixed()) return whole;

  for (const SizeTerm& term : rest.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const SizeFactor& inner = *term.factors[0];
    if (inner.kind != Kind::kQuotient || inner.rhs.is_open() ||
        (inner.rhs * divisor).fixed() > INT32_MAX) {
      continue;
    }
    const Size others = rest - Polynomial(term).ToSize();
    return whole + (inner.lhs + others * inner.rhs) / (inner.rhs * divisor);
  }
  return whole + Make(Kind::kQuotient, rest, divisor);
}

Size DivideByOpen(Size dividend, Size divisor) {
  const auto [quotient, remainder] = Polynomial(dividend).DividedBy(Polynomial(divisor));
  const Size whole = quotient.ToSize(), rest = remainder.ToSize();
  // Only a divisor of 1 or more matters.
  auto is_below_divisor = [&](Size size) { return size == 0 || SurelyLess(size, divisor); };
  if (rest.least() >= 0 && is_below_divisor(rest)) return whole;
  if (rest.most() < 0 && is_below_divisor(-rest - 1)) return whole - 1;
  // Without a part moved out, the quotient's range follows from that of the dividend.
  return Make(Kind::kQuotient, dividend, divisor);
}

// Factors are shared, so a walk that did not remember them could take exponential time.
class Substitution {
 public:
  explicit Substitution(llvm::function_ref<Size(Size)> replace) : replace_(replace) {}

  Size Of(Size size) {
    if (size.is_fixed()) return size;
    Size sum;
    for (const SizeTerm& term : size.terms()) {
      Size product = term.coefficient;
      for (const SizeFactor* factor : term.factors) product *= Of(*factor);
      sum += product;
    }
    return sum;
  }

 private:
  Size Of(const SizeFactor& factor) {
    if (auto found = done_.find(&factor); found != done_.end()) return found->second;
    const Size lhs = Of(factor.lhs), rhs = Of(factor.rhs);
    const Size result = factor.kind == Kind::kSymbol     ? replace_(Size(factor.symbol))
                        : factor.kind == Kind::kQuotient ? lhs / rhs
                                                         : Choose(factor.kind, lhs, rhs);
    return done_[&factor] = result;
  }

  llvm::function_ref<Size(Size)> replace_;
  llvm::DenseMap<const SizeFactor*, Size> done_;
};

void AddSymbols(Size size, llvm::SmallPtrSetImpl<const SizeFactor*>& seen,
                llvm::SmallVectorImpl<Size>& symbols) {
  for (const SizeTerm& term : size.terms()) {
    for (const SizeFactor* factor : term.factors) {
      if (!seen.insert(factor).second) continue;
      AddSymbols(factor->lhs, seen, symbols);
      AddSymbols(factor->rhs, seen, symbols);
      if (factor->kind != Kind::kSymbol) continue;
      const Size symbol = Polynomial(SizeTerm{1, {factor}}).ToSize();
      if (!llvm::is_contained(symbols, symbol)) symbols.push_back(symbol);
    }
  }
}

void Print(Size size, std::string& text);

void Print(const SizeFactor& factor, std::string& text) {
  if (factor.kind == Kind::kSymbol) {
    text += factor.symbol.name;
    if (factor.symbol.number != 0) text += "#" + std::to_string(factor.symbol.number);
    return;
  }
  text += factor.kind == Kind::kQuotient ? "div(" : factor.kind == Kind::kMinimum ? "min(" : "max(";
  Print(factor.lhs, text);
  text += ", ";
  Print(factor.rhs, text);
  text += ")";
}

void Print(Size size, std::string& text) {
  constexpr size_t kLongestText = 2000;
  if (size.is_fixed()) text += std::to_string(size.fixed());
  for (auto [position, term] : llvm::enumerate(size.terms())) {
    if (text.size() > kLongestText) {
      text += "...";
      return;
    }
    const bool is_negative = term.coefficient < 0;
    text += position == 0 ? (is_negative ? "-" : "") : (is_negative ? " - " : " + ");
    const bool shows_coefficient = std::abs(term.coefficient) != 1 || term.factors.empty();
    if (shows_coefficient) text += std::to_string(std::abs(term.coefficient));
    for (auto [place, factor] : llvm::enumerate(term.factors)) {
      if (shows_coefficient || place > 0) text += "*";
      Print(*factor, text);
    }
  }
}

}  // namespace

Size::Size(const Symbol& symbol)
    : Size(sizes::SizeOfFactor({.kind = Kind::kSymbol, .symbol = symbol})) {}

int64_t Size::Multiple() const {
  if (is_fixed()) return std::abs(encoded_);
  int64_t common = 0;
  for (const SizeTerm& term : terms()) common = std::gcd(common, term.coefficient);
  return common;
}

const Symbol* Size::AsSymbol() const {
  const SizeFactor* factor = sizes::AsFactor(*this);
  return factor && factor->kind == Kind::kSymbol ? &factor->symbol : nullptr;
}

void Size::AddSymbolsTo(llvm::SmallVectorImpl<Size>& symbols) const {
  llvm::SmallPtrSet<const SizeFactor*, 8> seen;
  AddSymbols(*this, seen, symbols);
}

Size Size::Substitute(llvm::function_ref<Size(Size)> replace) const {
  return Substitution(replace).Of(*this);
}

std::string Size::ToString() const {
  std::string text;
  Print(*this, text);
  return text;
}

Size Size::Add(Size a, Size b) {
  if (a.is_fixed() && b.is_fixed()) return Saturated(static_cast<Real>(a.fixed()) + b.fixed());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return (Polynomial(a) + Polynomial(b)).ToSize();
}

Size Size::Multiply(Size a, Size b) {
  if (a.is_fixed() && b.is_fixed()) return Saturated(static_cast<Real>(a.fixed()) * b.fixed());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return (Polynomial(a) * Polynomial(b)).ToSize();
}

Size Size::Divide(Size dividend, Size divisor) {
  if (divisor.is_open()) return DivideByOpen(dividend, divisor);
  if (divisor.fixed() <= 1) return dividend;
  if (dividend.is_open()) return DivideByFixed(dividend, divisor.fixed());
  return llvm::divideFloorSigned(dividend.fixed(), divisor.fixed());
}

void Size::ThrowNotFixed() const {
  throw SizeError("the size " + ToString() + " must be fixed", *this);
}

int64_t Size::OpenTypical() const {
  return std::clamp<Real>(sizes::TypicalOf(*this), 1, limits::kElements);
}
int64_t Size::OpenLeast() const { return Saturated(RangeOf(*this).least); }
int64_t Size::OpenMost() const { return Saturated(RangeOf(*this).most); }

Size MinSize(Size a, Size b) { return Choose(Kind::kMinimum, a, b); }
Size MaxSize(Size a, Size b) { return Choose(Kind::kMaximum, a, b); }

Size IfLess(Size a, Size b, Size if_less, Size otherwise) {
  if (SurelyLess(a, b)) return if_less;
  if (SurelyAtMost(b, a)) return otherwise;
  return otherwise + MinSize(MaxSize(b - a, 0), 1) * (if_less - otherwise);
}

std::optional<Size> ExactQuotient(Size dividend, Size divisor) {
  if (divisor == 0) return std::nullopt;
  if (divisor == -1) return -dividend;
  if (dividend.is_fixed() && divisor.is_fixed()) {
    if (dividend.fixed() % divisor.fixed() != 0) return std::nullopt;
    return dividend.fixed() / divisor.fixed();
  }
  const auto [quotient, remainder] = Polynomial(dividend).DividedBy(Polynomial(divisor));
  return remainder.terms().empty() ? std::optional(quotient.ToSize()) : std::nullopt;
}

bool SurelyAtMost(Size a, Size b) {
  return a.is_fixed() && b.is_fixed() ? a.fixed() <= b.fixed() : HasGap(a, b, 0);
}

bool SurelyLess(Size a, Size b) {
  return a.is_fixed() && b.is_fixed() ? a.fixed() < b.fixed() : HasGap(a, b, 1);
}

llvm::SmallVector<int64_t, 6> SizesRef::typical() const {
  llvm::SmallVector<int64_t, 6> values;
  for (const Size size : *this) values.push_back(size.typical());
  return values;
}

}  // namespace modelc
