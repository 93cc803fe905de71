#include "compiler/indexing/index.h"

#include <algorithm>
#include <numeric>

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace modelc {

using Kind = Atom::Kind;

namespace {

// A size that divides both, which are positive. Of fixed sizes, it is the greatest.
Size CommonFactor(Size a, Size b) {
  const int64_t number = std::gcd(a.Multiple(), b.Multiple());
  if (a.is_fixed() || b.is_fixed()) return number;
  const Size plain_a = a / a.Multiple(), plain_b = b / b.Multiple();
  if (ExactQuotient(plain_b, plain_a)) return plain_a * number;
  return ExactQuotient(plain_a, plain_b) ? plain_b * number : number;
}

std::string Text(Size size) {
  return size.terms().size() > 1 ? "(" + size.ToString() + ")" : size.ToString();
}

}  // namespace

const Atom* Index::AsAtom() const {
  return constant_ == 0 && terms_.size() == 1 && terms_[0].factor == 1 ? terms_[0].atom : nullptr;
}

bool Index::Term::Falls() const { return atom->space->IsNegative(factor); }

void Index::Append(const Atom* atom, Size factor, bool falls) {
  if (factor == 0) return;
  terms_.push_back({atom, factor});
  if (falls && factor.is_open()) atom->space->negative_factors_.insert(factor.encoded());
}

Size Index::min() const {
  Size least = constant_;
  for (const Term& term : terms_) {
    if (term.Falls()) least += term.factor * (term.atom->size - 1);
  }
  return least;
}

Size Index::max() const {
  Size most = constant_;
  for (const Term& term : terms_) {
    if (!term.Falls()) most += term.factor * (term.atom->size - 1);
  }
  return most;
}

int64_t Index::Multiple() const {
  int64_t common = constant_.Multiple();
  for (const Term& term : terms_) common = std::gcd(common, term.factor.Multiple());
  return common;
}

int Index::lanes() const {
  int lanes = 1;
  for (const Term& term : terms_) lanes = std::max(lanes, term.atom->lanes);
  return lanes;
}

double Index::trips() const {
  double trips = 1;
  for (const Term& term : terms_) trips = std::max(trips, term.atom->trips);
  return trips;
}

bool Index::DependsOn(const Atom* variable) const { return FactorOf(variable) != Size(0); }

std::optional<Size> Index::FactorOf(const Atom* variable) const {
  Size found;
  for (auto [atom, factor] : terms_) {
    if (atom == variable) found = factor;
    if (atom->dividend.DependsOn(variable)) return std::nullopt;
  }
  return found;
}

Size Index::FirstStep(const Atom* variable) const {
  auto at = [&](int64_t value) {
    return Substitute([&](const Atom* atom) { return atom == variable ? value : 0; }).constant();
  };
  return at(1) - at(0);
}

std::optional<Index> Index::ConsecutiveFrom() const {
  for (auto [atom, factor] : terms_) {
    if (atom->kind != Kind::kLane || factor != 1) continue;
    if (Index base = *this - Index(atom); base.lanes() == 1) return base;
  }
  return std::nullopt;
}

Index Index::Substitute(llvm::function_ref<Index(const Atom*)> replace) const {
  Index sum = constant_;
  for (const Term& term : terms_) {
    const Atom* atom = term.atom;
    Index value;
    if (atom->IsLeaf()) {
      value = replace(atom);
    } else {
      const auto [quotient, remainder] = atom->dividend.Substitute(replace).Divide(atom->divisor);
      value = atom->kind == Kind::kQuotient ? quotient : remainder;
    }
    // The replacement may be of another space, which does not know the factor's sign.
    sum = term.Falls() ? sum - value * -term.factor : sum + value * term.factor;
  }
  return sum;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a.constant_ + b.constant_;
  llvm::ArrayRef<Index::Term> left = a.terms_, right = b.terms_;
  while (!left.empty() && !right.empty()) {
    if (left[0].atom != right[0].atom) {
      sum.terms_.push_back((left[0].atom->id < right[0].atom->id ? left : right).consume_front());
      continue;
    }
    const Index::Term first = left.consume_front(), second = right.consume_front();
    const Size factor = first.factor + second.factor;
    const bool agree = first.Falls() == second.Falls();
    if (!agree && factor.least() < 0 && factor.most() > 0)
      throw SizeError("the sign of the stride " + factor.ToString() + " must be known");
    sum.Append(first.atom, factor, agree ? first.Falls() : factor.least() < 0);
  }
  llvm::append_range(sum.terms_, left.empty() ? right : left);
  return sum;
}

Index operator*(const Index& index, Size factor) {
  Index product = index.constant_ * factor;
  for (const Index::Term& term : index.terms_) {
    product.Append(term.atom, term.factor * factor,
                   term.Falls() != term.atom->space->IsNegative(factor));
  }
  return product;
}

std::pair<Index, Index> Index::Separate(Size unit) const {
  Index coarse, fine = constant_;
  for (const Term& term : terms_) {
    if (const std::optional<Size> quotient = ExactQuotient(term.factor, unit)) {
      coarse.Append(term.atom, *quotient, term.Falls());
    } else {
      fine.terms_.push_back(term);
    }
  }
  // 3 / width is not 0 in every run, but taking it out of x + 3 would only hide that range.
  const Size least = fine.min();
  if (unit.is_open() && !fine.terms_.empty() && least.is_fixed() && least.fixed() >= 0)
    return {coarse, fine};
  coarse.constant_ = least / unit;
  fine.constant_ -= coarse.constant_ * unit;
  return {coarse, fine};
}

std::optional<std::pair<Index, Index>> Index::SplitAt(Size unit) const {
  auto parts = Separate(unit);
  return SurelyLess(parts.second.max(), unit) ? std::optional(parts) : std::nullopt;
}

std::pair<Index, Index> Index::Divide(Size divisor) const {
  if (divisor == 1) return {*this, 0};
  const auto [whole, rest] = Separate(divisor);
  if (rest.terms_.empty() || SurelyLess(rest.max(), divisor)) return {whole, rest};

  // Terms that add up to less than a factor of the divisor cannot carry into the quotient.
  auto by_factor = llvm::map_to_vector(
      rest.terms_, [&](const Term& term) { return term.Falls() ? -term.factor : term.factor; });
  llvm::stable_sort(by_factor, [](Size a, Size b) { return a.typical() > b.typical(); });
  Size unit = divisor;
  for (const Size factor : by_factor) {
    unit = CommonFactor(unit, factor);
    if (unit == 1) break;
    if (unit == divisor) continue;
    if (const auto parts = rest.SplitAt(unit)) {
      const auto [quotient, remainder] = parts->first.Divide(divisor / unit);
      return {whole + quotient, remainder * unit + parts->second};
    }
  }

  auto [quotient, remainder] = rest.terms_[0].atom->space->Division(rest, divisor);
  if (const Atom* inner = rest.AsAtom()) {
    if (inner->kind == Kind::kQuotient) {
      quotient = inner->dividend / (inner->divisor * divisor);
    } else if (inner->kind == Kind::kRemainder && ExactQuotient(inner->divisor, divisor)) {
      quotient = inner->dividend / divisor % (inner->divisor / divisor);
      remainder = inner->dividend % divisor;
    }
  }
  return {whole + quotient, remainder};
}

Index Index::Recombined() const {
  for (auto [low, factor] : terms_) {
    if (low->kind != Kind::kRemainder) continue;
    const Index quotient = low->dividend / low->divisor;
    for (auto [high, high_factor] : terms_) {
      if (high_factor != factor * low->divisor) continue;
      const Index others = *this - Index(low) * factor - Index(high) * high_factor;
      if (quotient == Index(high)) return (others + low->dividend * factor).Recombined();
      if (high->kind == Kind::kRemainder && quotient % high->divisor == Index(high)) {
        const Index joined = low->dividend % (low->divisor * high->divisor);
        if (joined.terms_.size() == 1) return (others + joined * factor).Recombined();
      }
    }
  }
  return *this;
}

std::pair<Index, int64_t> Index::Hull(llvm::function_ref<bool(const Atom*)> varies) const {
  auto hull_of = [&](const Atom* atom) -> std::pair<Index, int64_t> {
    if (atom->IsLeaf())
      return {varies(atom) ? Index() : Index(atom), varies(atom) ? atom->size.fixed() : 1};
    const auto [first, count] = atom->dividend.Hull(varies);
    const auto [quotient, remainder] = first.Divide(atom->divisor);
    const int64_t carries = ((remainder.max() + count - 1) / atom->divisor).fixed();
    if (atom->kind == Kind::kQuotient) return {quotient, carries + 1};
    return {carries == 0 ? remainder : 0, carries == 0 ? count : atom->divisor.fixed()};
  };
  Index least = constant_;
  int64_t count = 1;
  for (auto [atom, factor] : terms_) {
    const auto [first, values] = hull_of(atom);
    least = least + (factor.fixed() > 0 ? first : first + (values - 1)) * factor;
    count += (values - 1) * std::abs(factor.fixed());
  }
  return {least, count};
}

std::string Index::ToString() const {
  std::string text;
  for (auto [atom, factor] : terms_) {
    if (!text.empty()) text += " + ";
    if (factor != 1) text += Text(factor) + "*";
    if (atom->IsLeaf()) {
      text += atom->kind == Kind::kLane ? "lane" : "v" + std::to_string(atom->id);
    } else {
      text += "((" + atom->dividend.ToString() + (atom->kind == Kind::kQuotient ? ") / " : ") % ") +
              Text(atom->divisor) + ")";
    }
  }
  if (text.empty()) return constant_.ToString();
  return constant_ == 0 ? text : text + " + " + constant_.ToString();
}

llvm::hash_code hash_value(const Index& index) {
  llvm::hash_code hash = hash_value(index.constant_);
  for (auto [atom, factor] : index.terms_) hash = llvm::hash_combine(hash, atom->id, factor);
  return hash;
}

const Atom* IndexSpace::Add(Atom atom) {
  atom.space = this;
  atom.id = atoms_.size();
  return &atoms_.emplace_back(std::move(atom));
}

Index IndexSpace::Variable(Size size, double trips, int lanes) {
  return size == 0 || size == 1 ? Index() : Index(Add({Kind::kVariable, size, lanes, trips}));
}

Index IndexSpace::Lane(int lanes) {
  if (lanes == 1) return 0;
  const Atom*& lane = lanes_[lanes];
  if (lane == nullptr) lane = Add({Kind::kLane, lanes, lanes});
  return Index(lane);
}

std::pair<Index, Index> IndexSpace::Division(const Index& dividend, Size divisor) {
  auto& alike = quotients_[static_cast<size_t>(llvm::hash_combine(dividend, divisor)) >> 1];
  const auto* found = llvm::find_if(alike, [&](const Atom* atom) {
    return atom->dividend == dividend && atom->divisor == divisor;
  });
  if (found == alike.end()) {
    const int lanes = dividend.lanes();
    const double trips = dividend.trips();
    found = &alike.emplace_back(
        Add({Kind::kQuotient, dividend.max() / divisor + 1, lanes, trips, dividend, divisor}));
    Add({Kind::kRemainder, divisor, lanes, trips, dividend, divisor});
  }
  return {Index(*found), Index(&atoms_[(*found)->id + 1])};
}

Index Linearize(PointRef point, SizesRef shape) {
  Index position;
  for (auto [index, size] : llvm::zip_equal(point, shape)) position = position * size + index;
  return position.Recombined();
}

Point Delinearize(Index position, SizesRef shape) {
  Point point(shape.size());
  const size_t major = llvm::find_if(shape, [](Size size) { return size != 1; }) - shape.begin();
  for (size_t dim = shape.size(); dim-- > major + 1;) {
    point[dim] = position % shape[dim];
    position = position / shape[dim];
  }
  if (major < shape.size()) point[major] = position;
  return point;
}

int LanesOf(PointRef point) {
  int lanes = 1;
  for (const Index& index : point) lanes = std::max(lanes, index.lanes());
  return lanes;
}

double TripsOf(PointRef point) {
  double trips = 1;
  for (const Index& index : point) trips = std::max(trips, index.trips());
  return trips;
}

}  // namespace modelc
