#include "compiler/frontend/size_arithmetic.h"

#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/constants.h"

namespace modelc {
namespace {

using graph::Opcode;
using graph::Predicate;
using IsCount = llvm::function_ref<bool(Size)>;

// Each binary digit of a constant is one less for the size that it multiplies.
constexpr int64_t kMostDenominator = 1 << 12;
constexpr int64_t kMostExactInteger = 1 << 24;
// A float holds such a multiple of any size up to 2^20, times any power of two.
constexpr int64_t kMostExactMultiplier = 16;

std::optional<Fraction> InLowestTerms(Size numerator, int64_t denominator) {
  const int64_t common = std::gcd(numerator.Multiple(), denominator);
  if (denominator / common > kMostDenominator) return std::nullopt;
  return Fraction{numerator / common, denominator / common};
}

// Whether a float may have rounded it at ordinary sizes, as it does 22050·n from n = 1523 on.
bool MayBeRounded(Size numerator) {
  if (numerator.least() >= -kMostExactInteger && numerator.most() <= kMostExactInteger)
    return false;
  return llvm::any_of(numerator.terms(), [](const SizeTerm& term) {
    const uint64_t multiplier = std::abs(term.coefficient);
    return !term.factors.empty() &&
           std::cmp_greater(multiplier >> std::countr_zero(multiplier), kMostExactMultiplier);
  });
}

// The rounding of a large numerator may carry a fraction of it past an integer, so the program has
// to compute that in floats.
std::optional<Fraction> Scaled(Size numerator, int64_t denominator) {
  const std::optional<Fraction> result = InLowestTerms(numerator, denominator);
  return result && result->denominator > 1 && MayBeRounded(numerator) ? std::nullopt : result;
}

Size IsLess(Size a, Size b, IsCount is_count) {
  if (is_count(b - a - 1)) return 1;
  return is_count(a - b) ? 0 : IfLess(a, b, 1, 0);
}

Size Compare(Predicate predicate, Size a, Size b, IsCount is_count) {
  const Size below = IsLess(a, b, is_count), above = IsLess(b, a, is_count);
  switch (predicate) {
      // clang-format off
    case Predicate::kLt: return below;
    case Predicate::kGt: return above;
    case Predicate::kLe: return 1 - above;
    case Predicate::kGe: return 1 - below;
    case Predicate::kNe: return MaxSize(below, above);
    case Predicate::kEq: return 1 - MaxSize(below, above);
      // clang-format on
  }
  llvm_unreachable("a predicate is missing");
}

// It rounds towards zero. The divisor is not negative.
Size Truncated(Size dividend, Size divisor, IsCount is_count) {
  if (is_count(dividend)) return dividend / divisor;
  if (const std::optional<Size> exact = ExactQuotient(dividend, divisor)) return *exact;
  return IfLess(dividend, 0, -(-dividend / divisor), dividend / divisor);
}

std::optional<Size> IntegerQuotient(Size a, Size b, IsCount is_count) {
  if (b.most() < 0) return -Truncated(a, -b, is_count);
  return b != 0 && is_count(b) ? std::optional(Truncated(a, b, is_count)) : std::nullopt;
}

std::optional<Fraction> FloatQuotient(Fraction a, Fraction b) {
  if (b.numerator.is_open() || b.numerator == 0) return std::nullopt;
  const int64_t divisor = b.numerator.fixed();
  if (std::abs(divisor) > kMostExactInteger) return std::nullopt;
  return Scaled(a.numerator * (divisor < 0 ? -b.denominator : b.denominator),
                a.denominator * std::abs(divisor));
}

std::optional<Fraction> Convert(Fraction a, mlir::Type element, IsCount is_count) {
  if (element.isInteger(1)) return Fraction{Compare(Predicate::kNe, a.numerator, 0, is_count)};
  if (element.isInteger()) return Fraction{Truncated(a.numerator, a.denominator, is_count)};
  return a;
}

std::optional<Fraction> ApplyUnary(mlir::Operation* op, Opcode opcode, Fraction a,
                                   IsCount is_count) {
  const mlir::Type element = graph::ElementOf(op->getResult(0));
  switch (opcode) {
    case Opcode::kConvert:
      return Convert(a, element, is_count);
    case Opcode::kFloor:
      return Fraction{a.numerator / a.denominator};
    case Opcode::kCeil:
      return Fraction{CeilDiv(a.numerator, a.denominator)};
    case Opcode::kNeg:
      return Fraction{-a.numerator, a.denominator};
    case Opcode::kAbs:
      if (is_count(a.numerator)) return a;
      return Fraction{MaxSize(a.numerator, -a.numerator), a.denominator};
    case Opcode::kSign:
      return Fraction{MinSize(is_count(a.numerator) ? a.numerator : MaxSize(a.numerator, -1), 1)};
    case Opcode::kNot:
      return element.isInteger(1) ? std::optional(Fraction{1 - a.numerator}) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Fraction> ApplyBinary(mlir::Operation* op, Opcode opcode, Fraction a, Fraction b,
                                    IsCount is_count) {
  if (!a.is_exact() || !b.is_exact()) return std::nullopt;
  const mlir::Type element = graph::ElementOf(op->getOperand(0));
  const int64_t unit = std::max(a.denominator, b.denominator);
  const Size x = a.numerator * (unit / a.denominator), y = b.numerator * (unit / b.denominator);
  auto if_bools = [&](Size result) {
    return element.isInteger(1) ? std::optional(Fraction{result}) : std::nullopt;
  };
  switch (opcode) {
    case Opcode::kAdd:
      return InLowestTerms(x + y, unit);
    case Opcode::kSub:
      return InLowestTerms(x - y, unit);
    case Opcode::kMul:
      return Scaled(a.numerator * b.numerator, a.denominator * b.denominator);
    case Opcode::kDiv:
    case Opcode::kRem: {
      if (element.isFloat()) return opcode == Opcode::kDiv ? FloatQuotient(a, b) : std::nullopt;
      const std::optional<Size> quotient = IntegerQuotient(x, y, is_count);
      if (!quotient) return std::nullopt;
      return Fraction{opcode == Opcode::kDiv ? *quotient : x - *quotient * y};
    }
    case Opcode::kMin:
      return is_count(y - x) ? a : is_count(x - y) ? b : InLowestTerms(MinSize(x, y), unit);
    case Opcode::kMax:
      return is_count(y - x) ? b : is_count(x - y) ? a : InLowestTerms(MaxSize(x, y), unit);
    case Opcode::kCompare:
      return Fraction{Compare(mlir::cast<graph::CompareOp>(op).getPredicate(), x, y, is_count)};
    case Opcode::kAnd:
      return if_bools(MinSize(x, y));
    case Opcode::kOr:
      return if_bools(MaxSize(x, y));
    case Opcode::kXor:
      return if_bools(MaxSize(x, y) - MinSize(x, y));
    default:
      return std::nullopt;
  }
}

std::optional<Fraction> Select(Size condition, Fraction yes, Fraction no) {
  if (condition.is_fixed()) return condition == 0 ? no : yes;
  if (yes.denominator != no.denominator) return std::nullopt;
  return Fraction{no.numerator + condition * (yes.numerator - no.numerator), no.denominator};
}

// The operands of the op of this kind that gives the value, or none.
template <typename Op>
mlir::ValueRange OperandsOf(mlir::Value value) {
  auto op = value.getDefiningOp<Op>();
  return op ? mlir::ValueRange(op->getOperands()) : mlir::ValueRange();
}

mlir::ValueRange Compared(mlir::Value value, Predicate predicate) {
  auto compare = value.getDefiningOp<graph::CompareOp>();
  return compare && compare.getPredicate() == predicate ? OperandsOf<graph::CompareOp>(value)
                                                        : mlir::ValueRange();
}

// Whether the value is `Op(x)`, or `x < 0` if Op is a comparison.
template <typename Op>
bool IsSignOf(mlir::Value value, mlir::Value x) {
  if (!std::same_as<Op, graph::CompareOp>)
    return llvm::equal(OperandsOf<Op>(value), llvm::ArrayRef(x));
  const mlir::ValueRange less = Compared(value, Predicate::kLt);
  return !less.empty() && less[0] == x && IsSplatOf(less[1], 0);
}

// Whether the condition says that `x` and the divisor differ in sign, and that something remains.
template <typename Sign>
bool IsRoundedUp(mlir::Value condition, mlir::Value x, mlir::ValueRange division) {
  const mlir::ValueRange both = OperandsOf<graph::AndOp>(condition);
  if (both.empty()) return false;
  const mlir::ValueRange signs = Compared(both[0], Predicate::kNe);
  const mlir::ValueRange rest = Compared(both[1], Predicate::kNe);
  return !signs.empty() && IsSignOf<Sign>(signs[0], x) && IsSignOf<Sign>(signs[1], division[1]) &&
         !rest.empty() && llvm::equal(OperandsOf<graph::RemOp>(rest[0]), division) &&
         IsSplatOf(rest[1], 0);
}

}  // namespace

std::optional<FloorDivision> FloorDivision::Match(mlir::Operation* op) {
  if (!mlir::isa<graph::SelectOp>(op) || graph::IsFloat(op->getResult(0))) return std::nullopt;
  const mlir::Value condition = op->getOperand(0), corrected = op->getOperand(1);
  const mlir::Value truncated = op->getOperand(2);
  if (const mlir::ValueRange division = OperandsOf<graph::DivOp>(truncated); !division.empty()) {
    const mlir::ValueRange less = OperandsOf<graph::SubOp>(corrected);
    if (!less.empty() && less[0] == truncated && IsSplatOf(less[1], 1) &&
        IsRoundedUp<graph::SignOp>(condition, division[0], division)) {
      return FloorDivision{division[0], division[1], /*gives_remainder=*/false};
    }
  }
  const mlir::ValueRange division = OperandsOf<graph::RemOp>(truncated);
  if (division.empty() ||
      !llvm::equal(OperandsOf<graph::AddOp>(corrected), std::array{truncated, division[1]}) ||
      !IsRoundedUp<graph::CompareOp>(condition, truncated, division)) {
    return std::nullopt;
  }
  return FloorDivision{division[0], division[1], /*gives_remainder=*/true};
}

std::optional<Fraction> Fraction::Of(double number) {
  const double scaled = number * kMostDenominator;
  if (!(std::abs(number) <= kMostExactInteger) || scaled != std::trunc(scaled)) return std::nullopt;
  return InLowestTerms(static_cast<int64_t>(scaled), kMostDenominator);
}

std::optional<Fraction> ApplyToSizes(mlir::Operation* op, llvm::ArrayRef<Fraction> operands,
                                     IsCount is_count) {
  const Opcode opcode = mlir::cast<graph::Elementwise>(op).getOpcode();
  if (operands.size() == 1) return ApplyUnary(op, opcode, operands[0], is_count);
  if (operands.size() == 2) return ApplyBinary(op, opcode, operands[0], operands[1], is_count);
  return Select(operands[0].numerator, operands[1], operands[2]);
}

}  // namespace modelc
