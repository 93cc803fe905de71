#include "compiler/chooser.h"

#include <bit>
#include <set>

#include "dialects/assertion.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeRef;
using mlir::Attribute;
using Attributes = llvm::SmallVector<Attribute>;

// One draw in this many keeps the best value, so that usual and unusual choices meet.
constexpr int64_t kDrawsForEachBest = 4;

std::optional<int64_t> AsNumber(Attribute value) {
  auto number = mlir::dyn_cast<mlir::IntegerAttr>(value);
  if (!number || !number.getType().isSignlessInteger(64)) return std::nullopt;
  return number.getInt();
}

std::optional<Shape> AsNumbers(Attribute value) {
  auto list = mlir::dyn_cast<mlir::ArrayAttr>(value);
  if (!list) return std::nullopt;
  Shape numbers;
  for (const Attribute element : list) {
    const std::optional<int64_t> number = AsNumber(element);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

std::string TextOf(Attribute value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  // Any other type is shown, since it may be what is wrong.
  value.print(stream, /*elideType=*/AsNumber(value).has_value());
  return text;
}

// The steps below and above `value`, as Chooser::Decision describes them.
Shape NeighboursOf(int64_t value, const LegalValues& legal, int64_t best) {
  constexpr int64_t kLongestWholeRange = 8;
  const int64_t most = legal[legal.size() - 1];
  std::set<int64_t> steps = {legal[0], legal.RoundDown(best), value, most};
  if (legal.size() <= kLongestWholeRange) {
    for (int64_t index = 0; index < legal.size(); ++index) steps.insert(legal[index]);
  } else {
    for (int64_t power = std::bit_floor<uint64_t>(most); power > 0; power /= 2)
      steps.insert(legal.RoundDown(power));
  }
  const auto own = steps.find(value);
  Shape neighbours;
  if (own != steps.begin()) neighbours.push_back(*std::prev(own));
  if (value != most) neighbours.push_back(*std::next(own));
  return neighbours;
}

}  // namespace

Chooser::Chooser(mlir::MLIRContext* context, mlir::DictionaryAttr pins, std::mt19937_64* random)
    : builder_(context), pins_(pins), random_(random) {}

Chooser Chooser::Reading(mlir::DictionaryAttr schedule) {
  MODELC_ASSERT(schedule && "plan-choose-schedules runs before any kernel is emitted");
  Chooser chooser(schedule.getContext(), schedule);
  chooser.is_reading_ = true;
  return chooser;
}

Attribute Chooser::Decide(llvm::StringRef own_name, const Options& options) {
  const std::string prefixed = prefix_ + own_name.str();
  const llvm::StringRef name = prefixed;
  const Attribute pin = pins_ ? pins_.get(name) : nullptr;
  if (is_reading_) {
    MODELC_ASSERT(pin && "a schedule has a value for each of its choices");
    return pin;
  }
  MODELC_ASSERT(llvm::none_of(chosen_, [&](auto earlier) { return earlier.getName() == name; }) &&
                "each choice has a name of its own");
  Attribute value = options.best;
  if (pin && options.is_legal(pin)) {
    value = pin;
  } else if (pin) {
    Refuse(name.str() + " is " + TextOf(pin) + ", but must be " + options.describe());
  } else if (random_ && DrawBelow(kDrawsForEachBest) != 0) {
    value = options.draw();
  }
  chosen_.push_back(builder_.getNamedAttr(name, value));
  if (keeps_decisions_)
    decisions_.push_back({chosen_.back(), value == options.best, options.neighbours(value)});
  return value;
}

int64_t Chooser::Legalized(const LegalValues& legal, int64_t best) const {
  MODELC_ASSERT((has_pins() || is_drawing() || legal.Contains(best)) &&
                "a target's best choices are legal together");
  return legal.RoundDown(best);
}

// Half of the draws favour the low end, where a long range has most of its corner cases.
int64_t Chooser::Draw(const LegalValues& legal) {
  int64_t count = legal.size();
  if (DrawBelow(2) == 0) count >>= DrawBelow(std::bit_width<uint64_t>(count));
  return legal[DrawBelow(count)];
}

int64_t Chooser::Number(llvm::StringRef name, const LegalValues& legal, int64_t best) {
  auto draw = [&]() -> Attribute { return builder_.getI64IntegerAttr(Draw(legal)); };
  auto is_legal = [&](Attribute pin) { return AsNumber(pin) && legal.Contains(*AsNumber(pin)); };
  auto describe = [&] { return legal.ToString(); };
  auto neighbours = [&](Attribute value) {
    Attributes near;
    for (int64_t number : NeighboursOf(*AsNumber(value), legal, best))
      near.push_back(builder_.getI64IntegerAttr(number));
    return near;
  };
  return *AsNumber(Decide(name, {builder_.getI64IntegerAttr(Legalized(legal, best)), draw, is_legal,
                                 describe, neighbours}));
}

Shape Chooser::Numbers(llvm::StringRef name, llvm::ArrayRef<LegalValues> legal, ShapeRef best) {
  Shape legalized;
  for (auto [values, number] : llvm::zip_equal(legal, best))
    legalized.push_back(Legalized(values, number));
  auto draw = [&]() -> Attribute {
    Shape drawn;
    for (const LegalValues& values : legal) drawn.push_back(Draw(values));
    return builder_.getI64ArrayAttr(drawn);
  };
  auto is_legal = [&](Attribute pin) {
    const std::optional<Shape> numbers = AsNumbers(pin);
    return numbers && std::ranges::equal(legal, *numbers, &LegalValues::Contains);
  };
  auto describe = [&] {
    auto each = llvm::map_range(legal, [](const LegalValues& values) { return values.ToString(); });
    return "[" + llvm::join(each, "; ") + "]";
  };
  auto neighbours = [&](Attribute value) {
    Attributes near;
    for (auto [index, values] : llvm::enumerate(legal)) {
      Shape numbers = *AsNumbers(value);
      for (int64_t number : NeighboursOf(numbers[index], values, best[index])) {
        numbers[index] = number;
        near.push_back(builder_.getI64ArrayAttr(numbers));
      }
    }
    return near;
  };
  return *AsNumbers(
      Decide(name, {builder_.getI64ArrayAttr(legalized), draw, is_legal, describe, neighbours}));
}

Shape Chooser::Subset(llvm::StringRef name, ShapeRef candidates, ShapeRef best) {
  auto draw = [&]() -> Attribute {
    Shape drawn;
    for (int64_t candidate : candidates) {
      if (DrawBelow(2) == 0) drawn.push_back(candidate);
    }
    return builder_.getI64ArrayAttr(drawn);
  };
  auto is_legal = [&](Attribute pin) {
    const std::optional<Shape> numbers = AsNumbers(pin);
    auto is_taken = [&](int64_t candidate) { return llvm::is_contained(*numbers, candidate); };
    return numbers && llvm::equal(*numbers, llvm::make_filter_range(candidates, is_taken));
  };
  auto describe = [&] {
    return "a list of any of " + TextOf(builder_.getI64ArrayAttr(candidates)) + ", in that order";
  };
  auto neighbours = [&](Attribute value) {
    const Shape taken = *AsNumbers(value);
    Attributes near;
    for (int64_t toggled : candidates) {
      near.push_back(builder_.getI64ArrayAttr(llvm::filter_to_vector(candidates, [&](int64_t each) {
        return llvm::is_contained(taken, each) != (each == toggled);
      })));
    }
    return near;
  };
  return *AsNumbers(
      Decide(name, {builder_.getI64ArrayAttr(best), draw, is_legal, describe, neighbours}));
}

bool Chooser::Flag(llvm::StringRef name, bool is_free, bool best) {
  const Attribute best_value = builder_.getBoolAttr(best);
  auto draw = [&]() -> Attribute {
    return builder_.getBoolAttr(is_free ? DrawBelow(2) == 0 : best);
  };
  auto is_legal = [&](Attribute pin) {
    return is_free ? mlir::isa<mlir::BoolAttr>(pin) : pin == best_value;
  };
  auto describe = [&] { return is_free ? "true or false" : TextOf(best_value); };
  auto neighbours = [&](Attribute value) {
    return Attributes(is_free ? 1 : 0, builder_.getBoolAttr(value != builder_.getBoolAttr(true)));
  };
  return mlir::cast<mlir::BoolAttr>(
             Decide(name, {best_value, draw, is_legal, describe, neighbours}))
      .getValue();
}

llvm::StringRef Chooser::Word(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> legal,
                              llvm::StringRef best) {
  MODELC_ASSERT(llvm::is_contained(legal, best) && "the best word is a legal one");
  auto draw = [&]() -> Attribute { return builder_.getStringAttr(legal[DrawBelow(legal.size())]); };
  auto is_legal = [&](Attribute pin) {
    auto word = mlir::dyn_cast<mlir::StringAttr>(pin);
    return word && llvm::is_contained(legal, word.getValue());
  };
  auto describe = [&] {
    return JoinAlternatives(
        llvm::map_to_vector(legal, [](llvm::StringRef word) { return '"' + word.str() + '"'; }));
  };
  auto neighbours = [&](Attribute value) {
    Attributes near;
    for (const llvm::StringRef word : legal) near.push_back(builder_.getStringAttr(word));
    llvm::erase(near, value);
    return near;
  };
  return mlir::cast<mlir::StringAttr>(
             Decide(name, {builder_.getStringAttr(best), draw, is_legal, describe, neighbours}))
      .getValue();
}

void Chooser::Refuse(const std::string& reason) {
  if (!refusal_) refusal_ = reason;
}

std::optional<std::string> Chooser::Fault() const {
  if (refusal_ || !pins_) return refusal_;
  const auto names = llvm::map_to_vector(
      chosen_, [](const mlir::NamedAttribute& choice) { return choice.getName().getValue(); });
  for (const mlir::NamedAttribute pin : pins_) {
    if (llvm::is_contained(names, pin.getName().getValue())) continue;
    return "it has no choice called " + pin.getName().str() +
           (names.empty() ? ", nor any other" : ", only " + llvm::join(names, ", "));
  }
  return std::nullopt;
}

}  // namespace modelc
