#include "compiler/chooser.h"

#include <bit>

#include "dialects/assertion.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeRef;
using mlir::Attribute;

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

}  // namespace

Chooser::Chooser(mlir::MLIRContext* context, mlir::DictionaryAttr pins, std::mt19937_64* random)
    : builder_(context), pins_(pins), random_(random) {}

Chooser Chooser::Reading(mlir::DictionaryAttr schedule) {
  MODELC_ASSERT(schedule && "plan-choose-schedules runs before any kernel is emitted");
  Chooser chooser(schedule.getContext(), schedule);
  chooser.is_reading_ = true;
  return chooser;
}

Attribute Chooser::Decide(llvm::StringRef name, const Options& options) {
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
  return *AsNumber(
      Decide(name, {builder_.getI64IntegerAttr(Legalized(legal, best)), draw, is_legal, describe}));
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
  return *AsNumbers(Decide(name, {builder_.getI64ArrayAttr(legalized), draw, is_legal, describe}));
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
  return *AsNumbers(Decide(name, {builder_.getI64ArrayAttr(best), draw, is_legal, describe}));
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
  return mlir::cast<mlir::BoolAttr>(Decide(name, {best_value, draw, is_legal, describe}))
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
  return mlir::cast<mlir::StringAttr>(
             Decide(name, {builder_.getStringAttr(best), draw, is_legal, describe}))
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
