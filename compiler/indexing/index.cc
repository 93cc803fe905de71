#include "compiler/indexing/index.h"

#include <algorithm>
#include <numeric>

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace modelc {

using Kind = Atom::Kind;

const Atom* Index::AsAtom() const {
  return constant_ == 0 && terms_.size() == 1 && terms_[0].factor == 1 ? terms_[0].atom : nullptr;
}

int64_t Index::min() const {
  int64_t least = constant_;
  for (auto [atom, factor] : terms_) least += std::min<int64_t>(factor, 0) * (atom->size - 1);
  return least;
}

int64_t Index::max() const { return -(*this * -1).min(); }

int64_t Index::Multiple() const {
  int64_t common = std::abs(constant_);
  for (const Term& term : terms_) common = std::gcd(common, term.factor);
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

bool Index::DependsOn(const Atom* variable) const { return FactorOf(variable) != 0; }

std::optional<int64_t> Index::FactorOf(const Atom* variable) const {
  int64_t found = 0;
  for (auto [atom, factor] : terms_) {
    if (atom == variable) found = factor;
    if (atom->dividend.DependsOn(variable)) return std::nullopt;
  }
  return found;
}

int64_t Index::FirstStep(const Atom* variable) const {
  auto at = [&](int64_t value) {
    return Substitute([&](const Atom* atom) { return atom == variable ? value : 0; }).constant();
  };
  return at(1) - at(0);
}

std::optional<Index> Index::ConsecutiveFrom() const {
  for (auto [atom, factor] : terms_) {
    if (atom->kind != Kind::kLane) continue;
    if (Index base = *this - Index(atom); base.lanes() == 1) return base;
  }
  return std::nullopt;
}

Index Index::Substitute(llvm::function_ref<Index(const Atom*)> replace) const {
  Index sum = constant_;
  for (auto [atom, factor] : terms_) {
    if (atom->IsLeaf()) {
      sum = sum + replace(atom) * factor;
    } else {
      const auto [quotient, remainder] = atom->dividend.Substitute(replace).Divide(atom->divisor);
      sum = sum + (atom->kind == Kind::kQuotient ? quotient : remainder) * factor;
    }
  }
  return sum;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a;
  sum.constant_ += b.constant_;
  for (const Index::Term& term : b.terms_) {
    auto* place = llvm::partition_point(
        sum.terms_, [&](const Index::Term& other) { return other.atom->id < term.atom->id; });
    if (place == sum.terms_.end() || place->atom != term.atom) {
      sum.terms_.insert(place, term);
    } else if (place->factor == -term.factor) {
      sum.terms_.erase(place);
    } else {
      place->factor += term.factor;
    }
  }
  return sum;
}

Index operator*(Index index, int64_t factor) {
  if (factor == 0) return 0;
  index.constant_ *= factor;
  for (Index::Term& term : index.terms_) term.factor *= factor;
  return index;
}

std::pair<Index, Index> Index::Separate(int64_t unit) const {
  Index coarse, fine = constant_;
  for (auto [atom, factor] : terms_) {
    if (factor % unit == 0) {
      coarse.terms_.push_back({atom, factor / unit});
    } else {
      fine.terms_.push_back({atom, factor});
    }
  }
  coarse.constant_ = llvm::divideFloorSigned(fine.min(), unit);
  fine.constant_ -= coarse.constant_ * unit;
  return {coarse, fine};
}

std::optional<std::pair<Index, Index>> Index::SplitAt(int64_t unit) const {
  auto parts = Separate(unit);
  return parts.second.max() < unit ? std::optional(parts) : std::nullopt;
}

std::pair<Index, Index> Index::Divide(int64_t divisor) const {
  const auto [whole, rest] = Separate(divisor);
  if (rest.max() < divisor) return {whole, rest};

  // Terms that add up to less than a factor of the divisor cannot carry into the quotient.
  auto by_factor = llvm::to_vector(rest.terms_);
  llvm::stable_sort(by_factor,
                    [](Term a, Term b) { return std::abs(a.factor) > std::abs(b.factor); });
  int64_t unit = divisor;
  for (const Term& term : by_factor) {
    unit = std::gcd(unit, term.factor);
    if (unit == 1) break;
    if (const auto parts = rest.SplitAt(unit)) {
      const auto [quotient, remainder] = parts->first.Divide(divisor / unit);
      return {whole + quotient, remainder * unit + parts->second};
    }
  }

  auto [quotient, remainder] = rest.terms_[0].atom->space->Division(rest, divisor);
  if (const Atom* inner = rest.AsAtom()) {
    if (inner->kind == Kind::kQuotient) {
      quotient = inner->dividend / (inner->divisor * divisor);
    } else if (inner->kind == Kind::kRemainder && inner->divisor % divisor == 0) {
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
      return {varies(atom) ? Index() : Index(atom), varies(atom) ? atom->size : 1};
    const auto [first, count] = atom->dividend.Hull(varies);
    const auto [quotient, remainder] = first.Divide(atom->divisor);
    const int64_t carries = (remainder.max() + count - 1) / atom->divisor;
    if (atom->kind == Kind::kQuotient) return {quotient, carries + 1};
    return {carries == 0 ? remainder : 0, carries == 0 ? count : atom->divisor};
  };
  Index least = constant_;
  int64_t count = 1;
  for (auto [atom, factor] : terms_) {
    const auto [first, values] = hull_of(atom);
    least = least + (factor > 0 ? first : first + (values - 1)) * factor;
    count += (values - 1) * std::abs(factor);
  }
  return {least, count};
}

std::string Index::ToString() const {
  std::string text;
  for (auto [atom, factor] : terms_) {
    if (!text.empty()) text += " + ";
    if (factor != 1) text += std::to_string(factor) + "*";
    if (atom->IsLeaf()) {
      text += atom->kind == Kind::kLane ? "lane" : "v" + std::to_string(atom->id);
    } else {
      text += "((" + atom->dividend.ToString() + (atom->kind == Kind::kQuotient ? ") / " : ") % ") +
              std::to_string(atom->divisor) + ")";
    }
  }
  if (text.empty()) return std::to_string(constant_);
  return constant_ == 0 ? text : text + " + " + std::to_string(constant_);
}

llvm::hash_code hash_value(const Index& index) {
  llvm::hash_code hash = llvm::hash_value(index.constant_);
  for (auto [atom, factor] : index.terms_) hash = llvm::hash_combine(hash, atom->id, factor);
  return hash;
}

const Atom* IndexSpace::Add(Atom atom) {
  atom.space = this;
  atom.id = atoms_.size();
  return &atoms_.emplace_back(std::move(atom));
}

Index IndexSpace::Variable(int64_t size, double trips, int lanes) {
  return size <= 1 ? Index() : Index(Add({Kind::kVariable, size, lanes, trips}));
}

Index IndexSpace::Lane(int lanes) {
  if (lanes == 1) return 0;
  const Atom*& lane = lanes_[lanes];
  if (lane == nullptr) lane = Add({Kind::kLane, lanes, lanes});
  return Index(lane);
}

std::pair<Index, Index> IndexSpace::Division(const Index& dividend, int64_t divisor) {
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

Index Linearize(PointRef point, llvm::ArrayRef<int64_t> shape) {
  Index position;
  for (auto [index, size] : llvm::zip_equal(point, shape)) position = position * size + index;
  return position.Recombined();
}

Point Delinearize(Index position, llvm::ArrayRef<int64_t> shape) {
  Point point(shape.size());
  const size_t major = llvm::find_if(shape, [](int64_t size) { return size != 1; }) - shape.begin();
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
