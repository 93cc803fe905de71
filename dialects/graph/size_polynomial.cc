#include "dialects/graph/size_polynomial.h"

#include <cmath>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StableHashing.h"

namespace modelc::sizes {
namespace {

using Kind = SizeFactor::Kind;

// These keep a small model from making a huge expression. Real ones stay far below them.
constexpr size_t kMostTerms = 4096;
constexpr size_t kHighestDegree = 64;
constexpr int kGreatestDepth = 256;

[[noreturn]] void ThrowTooComplicated() {
  throw SizeError("an open size is too large or too complicated");
}

// By degree, and then as in a dictionary, so that multiplying by a term keeps the order.
bool Leads(const SizeTerm& a, const SizeTerm& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, Precedes);
}

std::optional<SizeTerm> DivideTerm(SizeTerm dividend, const SizeTerm& divisor) {
  if (dividend.coefficient % divisor.coefficient != 0) return std::nullopt;
  dividend.coefficient /= divisor.coefficient;
  for (const SizeFactor* factor : divisor.factors) {
    const auto* found = llvm::find(dividend.factors, factor);
    if (found == dividend.factors.end()) return std::nullopt;
    dividend.factors.erase(found);
  }
  return dividend;
}

uint64_t FingerprintOf(llvm::ArrayRef<SizeTerm> terms) {
  llvm::SmallVector<llvm::stable_hash> parts;
  for (const SizeTerm& term : terms) {
    parts.push_back(term.coefficient);
    for (const SizeFactor* factor : term.factors) parts.push_back(FactsOf(factor).fingerprint);
  }
  return llvm::stable_hash_combine(parts);
}

struct Expression {
  llvm::SmallVector<SizeTerm, 2> terms;
  uint64_t fingerprint = 0;
  Range range;
  Real typical = 0;
};

// Entries never change or move, and stay for the life of the process, since any type may hold them.
template <typename Entry>
class Table {
 public:
  // `make` runs without the lock, since it looks up other entries.
  std::pair<size_t, const Entry*> Intern(uint64_t fingerprint,
                                         llvm::function_ref<bool(const Entry&)> matches,
                                         llvm::function_ref<Entry()> make) {
    std::unique_lock lock(mutex_);
    std::optional<size_t> position = Find(fingerprint, matches);
    if (!position) {
      lock.unlock();
      Entry entry = make();
      lock.lock();
      position = Find(fingerprint, matches);
      if (!position) {
        entries_.push_back(std::move(entry));
        position = positions_.emplace(fingerprint, entries_.size() - 1)->second;
      }
    }
    return {*position, &entries_[*position]};
  }

  const Entry& At(size_t position) {
    const std::lock_guard lock(mutex_);
    if (position >= entries_.size()) ThrowTooComplicated();
    return entries_[position];
  }

  size_t size() {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }

  static Table& Get() {
    static auto* const kTable = new Table();
    return *kTable;
  }

 private:
  std::optional<size_t> Find(uint64_t fingerprint, llvm::function_ref<bool(const Entry&)> matches) {
    for (auto [key, position] : llvm::make_range(positions_.equal_range(fingerprint))) {
      if (matches(entries_[position])) return position;
    }
    return std::nullopt;
  }

  std::mutex mutex_;
  std::deque<Entry> entries_;
  std::unordered_multimap<uint64_t, size_t> positions_;
};

const Expression& ExpressionOf(Size open) {
  return Table<Expression>::Get().At(open.encoded() - Size::kFirstHandle);
}

int DepthOf(Size size) {
  int depth = 0;
  for (const SizeTerm& term : size.terms()) {
    for (const SizeFactor* factor : term.factors) depth = std::max(depth, FactsOf(factor).depth);
  }
  return depth;
}

Real Apply(Kind kind, Real lhs, Real rhs) {
  if (kind == Kind::kQuotient) return std::floor(lhs / std::max<Real>(rhs, 1));
  return kind == Kind::kMinimum ? std::min(lhs, rhs) : std::max(lhs, rhs);
}

FactorFacts WorkOut(const SizeFactor& factor, uint64_t fingerprint) {
  FactorFacts facts{factor};
  facts.fingerprint = fingerprint;
  if (factor.kind == Kind::kSymbol) {
    const Symbol& symbol = factor.symbol;
    facts.range = {static_cast<Real>(symbol.least), static_cast<Real>(symbol.most)};
    facts.typical = std::max(symbol.least, std::min(symbol.typical, symbol.most));
    return facts;
  }
  facts.depth = 1 + std::max(DepthOf(factor.lhs), DepthOf(factor.rhs));
  if (facts.depth > kGreatestDepth) ThrowTooComplicated();
  facts.typical = Apply(factor.kind, TypicalOf(factor.lhs), TypicalOf(factor.rhs));
  // Each kind is monotonic in one operand while the other is held, so its extremes are at corners.
  const Range lhs = RangeOf(factor.lhs), rhs = RangeOf(factor.rhs);
  const auto [least, most] = std::minmax(
      {Apply(factor.kind, lhs.least, rhs.least), Apply(factor.kind, lhs.least, rhs.most),
       Apply(factor.kind, lhs.most, rhs.least), Apply(factor.kind, lhs.most, rhs.most)});
  facts.range = {least, most};
  return facts;
}

Expression WorkOut(const Polynomial& polynomial, uint64_t fingerprint) {
  // A run fails if it uses a size that overflows.
  auto limited = [](Real bound) { return std::clamp<Real>(bound, INT64_MIN, INT64_MAX); };
  Expression expression{
      .terms = llvm::to_vector<2>(polynomial.terms()),
      .fingerprint = fingerprint,
      .range = {limited(LowerBound(polynomial)), limited(-LowerBound(polynomial * -1))}};
  for (const SizeTerm& term : polynomial.terms()) {
    Real product = term.coefficient;
    for (const SizeFactor* factor : term.factors) product *= FactsOf(factor).typical;
    expression.typical += product;
  }
  return expression;
}

}  // namespace

Polynomial::Polynomial(Size size) : terms_(size.terms()) {
  if (size.is_fixed() && size != 0) terms_.push_back({size.fixed()});
}

Polynomial::Polynomial(llvm::ArrayRef<SizeTerm> terms) {
  llvm::SmallVector<SizeTerm, 4> sorted(terms);
  for (SizeTerm& term : sorted) llvm::sort(term.factors, Precedes);
  llvm::sort(sorted, Leads);
  for (SizeTerm& term : sorted) {
    if (terms_.empty() || terms_.back().factors != term.factors) {
      terms_.push_back(std::move(term));
    } else if (llvm::AddOverflow(terms_.back().coefficient, term.coefficient,
                                 terms_.back().coefficient)) {
      ThrowTooComplicated();
    }
  }
  llvm::erase_if(terms_, [](const SizeTerm& term) { return term.coefficient == 0; });
  if (terms_.size() > kMostTerms || llvm::any_of(terms_, [](const SizeTerm& term) {
        return term.factors.size() > kHighestDegree || term.coefficient == INT64_MIN;
      })) {
    ThrowTooComplicated();
  }
}

Size Polynomial::ToSize() const {
  if (terms_.empty()) return 0;
  if (terms_[0].factors.empty()) return terms_[0].coefficient;
  const uint64_t fingerprint = FingerprintOf(terms_);
  const auto [position, expression] = Table<Expression>::Get().Intern(
      fingerprint, [&](const Expression& other) { return other.terms == terms_; },
      [&] { return WorkOut(*this, fingerprint); });
  return Size::Decode(Size::kFirstHandle + static_cast<int64_t>(position));
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  llvm::SmallVector<SizeTerm, 4> terms(a.terms());
  llvm::append_range(terms, b.terms());
  return Polynomial(terms);
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  if (a.terms().size() * b.terms().size() > kMostTerms) ThrowTooComplicated();
  llvm::SmallVector<SizeTerm, 4> terms;
  for (const SizeTerm& left : a.terms()) {
    for (const SizeTerm& right : b.terms()) {
      SizeTerm& product = terms.emplace_back(left);
      product.factors.append(right.factors);
      if (llvm::MulOverflow(left.coefficient, right.coefficient, product.coefficient))
        ThrowTooComplicated();
    }
  }
  return Polynomial(terms);
}

std::pair<Polynomial, Polynomial> Polynomial::DividedBy(const Polynomial& divisor) const {
  Polynomial quotient, rest = *this;
  // The terms before `next` do not divide, and a step changes only those after it.
  for (size_t next = 0; next < rest.terms_.size();) {
    const std::optional<SizeTerm> step = DivideTerm(rest.terms_[next], divisor.terms_[0]);
    if (!step) {
      ++next;
      continue;
    }
    quotient = quotient + Polynomial(*step);
    rest = rest - divisor * Polynomial(*step);
  }
  return {quotient, rest};
}

bool Precedes(const SizeFactor* a, const SizeFactor* b) {
  auto key = [](const FactorFacts& facts) {
    return std::tie(facts.depth, facts.symbol.number, facts.symbol.name, facts.fingerprint);
  };
  return a != b && key(FactsOf(a)) < key(FactsOf(b));
}

uint64_t FingerprintOf(Size size) {
  return size.is_open() ? ExpressionOf(size).fingerprint : size.fixed();
}

Size SizeOfFactor(const SizeFactor& factor) {
  const Symbol& symbol = factor.symbol;
  const uint64_t fingerprint = llvm::stable_hash_combine(
      llvm::stable_hash_combine(symbol.number, symbol.least, symbol.most, symbol.typical),
      llvm::xxh3_64bits(symbol.name), static_cast<uint64_t>(factor.kind),
      llvm::stable_hash_combine(FingerprintOf(factor.lhs), FingerprintOf(factor.rhs)));
  auto matches = [&](const FactorFacts& other) {
    return other.kind == factor.kind && other.symbol == symbol && other.lhs == factor.lhs &&
           other.rhs == factor.rhs;
  };
  const auto [position, kept] = Table<FactorFacts>::Get().Intern(
      fingerprint, matches, [&] { return WorkOut(factor, fingerprint); });
  return Polynomial(SizeTerm{1, {kept}}).ToSize();
}

const SizeFactor* AsFactor(Size size) {
  const llvm::ArrayRef<SizeTerm> terms = size.terms();
  const bool is_one =
      terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return is_one ? terms[0].factors[0] : nullptr;
}

Range RangeOf(Size size) {
  if (size.is_open()) return ExpressionOf(size).range;
  return {static_cast<Real>(size.fixed()), static_cast<Real>(size.fixed())};
}

Real TypicalOf(Size size) { return size.is_open() ? ExpressionOf(size).typical : size.fixed(); }

}  // namespace modelc::sizes

llvm::ArrayRef<modelc::SizeTerm> modelc::Size::terms() const {
  if (is_fixed()) return {};
  return sizes::ExpressionOf(*this).terms;
}

bool modelc::Size::exists() const {
  return is_open() &&
         std::cmp_less(encoded_ - kFirstHandle, sizes::Table<sizes::Expression>::Get().size());
}
