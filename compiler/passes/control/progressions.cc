#include "compiler/passes/control/progressions.h"

#include <cmath>

#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "llvm/Support/SaveAndRestore.h"

namespace modelc {
namespace {

using graph::Predicate;
using mlir::Value;

// Nothing larger counts as a progression, so that sums of two cannot overflow.
constexpr double kLargest = 1LL << 52;
// An index is a few ops away from its counter. The limit keeps long chains off the stack.
constexpr int kMostDepth = 64;

std::optional<int64_t> IntegerOf(Value value) {
  const std::optional<HostTensor> splat = graph::IsFloat(value) ? std::nullopt : SplatOf(value);
  if (!splat || std::abs(splat->DoubleAt(0)) > kLargest) return std::nullopt;
  return splat->IntegerAt(0);
}

// The input of a concat that holds all of a slice of it. JAX joins a scatter's indices that way.
Value SourceOf(graph::SliceOp slice) {
  auto concat = slice.getInput().getDefiningOp<graph::ConcatOp>();
  if (!concat || graph::SizesOf(slice)[concat.getDim()] != 1) return slice.getInput();
  Size position = slice.getStarts()[concat.getDim()];
  for (Value input : concat.getInputs()) {
    position -= graph::SizesOf(input)[concat.getDim()];
    if (position.is_open()) return concat;
    if (position.fixed() < 0) return input;
  }
  llvm_unreachable("a slice lies within its input");
}

}  // namespace

std::optional<Progression> Progressions::Of(Value value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  if (graph::IsFloat(value) || depth_ == kMostDepth) return std::nullopt;
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  std::optional<Progression> progression = Derive(value);
  if (progression && !Fits(*progression, graph::ElementOf(value))) progression.reset();
  return known_[value] = progression;
}

std::optional<Progression> Progressions::Derive(Value value) {
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    const bool is_state = argument.getOwner()->getParentOp() == loop_ && !graph::StackOf(value);
    return is_state ? OfState(argument.getArgNumber()) : std::nullopt;
  }
  if (const std::optional<int64_t> constant = IntegerOf(value)) return Progression{*constant};
  mlir::Operation* op = value.getDefiningOp();
  if (auto slice = mlir::dyn_cast<graph::SliceOp>(op)) return Of(SourceOf(slice));
  if (IsMove(op)) return Of(op->getOperand(0));
  auto elementwise = mlir::dyn_cast<graph::Elementwise>(op);
  return elementwise ? OfElementwise(elementwise) : std::nullopt;
}

// The state must start as a constant, and stay that or have a constant added in each turn.
std::optional<Progression> Progressions::OfState(unsigned number) const {
  const std::optional<int64_t> start = IntegerOf(loop_->getOperand(number));
  if (!start || number >= loop_->getNumResults()) return std::nullopt;
  mlir::Block& body = loop_->getRegions().back().front();
  const Value state = body.getArgument(number), next = body.back().getOperand(number);
  if (next == state || IntegerOf(next) == start) return Progression{*start};
  mlir::Operation* op = next.getDefiningOp();
  if (!mlir::isa_and_present<graph::AddOp, graph::SubOp>(op)) return std::nullopt;
  const bool subtracts = mlir::isa<graph::SubOp>(op), is_first = op->getOperand(0) == state;
  if (!is_first && (subtracts || op->getOperand(1) != state)) return std::nullopt;
  const std::optional<int64_t> step = IntegerOf(op->getOperand(is_first ? 1 : 0));
  if (!step) return std::nullopt;
  return Progression{*start, subtracts ? -*step : *step};
}

std::optional<Progression> Progressions::OfElementwise(graph::Elementwise op) {
  using enum graph::Opcode;
  const graph::Opcode opcode = op.getOpcode();
  const std::optional<Progression> a = Of(op->getOperand(0));
  if (!a) return std::nullopt;
  const bool is_bool = graph::ElementOf(op->getOperand(0)).isInteger(1);
  if (opcode == kConvert) return a;
  if (opcode == kNeg) return Progression{-a->start, -a->step};
  if (opcode == kNot && is_bool) return Progression{1 - a->start, -a->step};
  if (opcode == kSelect && a->step == 0) return Of(op->getOperand(a->start != 0 ? 1 : 2));
  if (op->getNumOperands() != 2) return std::nullopt;

  const std::optional<Progression> b = Of(op->getOperand(1));
  if (!b) return std::nullopt;
  const Progression difference{a->start - b->start, a->step - b->step};
  if (opcode == kAdd) return Progression{a->start + b->start, a->step + b->step};
  if (opcode == kSub) return difference;
  if (opcode == kMul && (a->step == 0 || b->step == 0)) {
    const auto [factor, other] = a->step == 0 ? std::pair(a->start, *b) : std::pair(b->start, *a);
    const double largest = std::max(std::abs(other.start), std::abs(other.step));
    if (largest * std::abs(factor) > kLargest) return std::nullopt;
    return Progression{factor * other.start, factor * other.step};
  }
  if (opcode == kMax || opcode == kMin) {
    if (Holds(Predicate::kGe, difference).value_or(false)) return opcode == kMax ? a : b;
    if (Holds(Predicate::kLe, difference).value_or(false)) return opcode == kMax ? b : a;
  }
  if ((opcode == kAnd || opcode == kOr) && is_bool && a->step == 0 && b->step == 0)
    return Progression{opcode == kAnd ? a->start & b->start : a->start | b->start};
  if (auto compare = mlir::dyn_cast<graph::CompareOp>(*op)) {
    if (const std::optional<bool> holds = Holds(compare.getPredicate(), difference))
      return Progression{*holds};
  }
  return std::nullopt;
}

std::optional<bool> Progressions::Holds(Predicate predicate, Progression difference) const {
  const int64_t least = std::min(difference.At(first_), difference.At(last_));
  const int64_t most = std::max(difference.At(first_), difference.At(last_));
  auto decide = [](bool always, bool never) {
    return always || never ? std::optional(always) : std::nullopt;
  };
  const bool is_zero = least == 0 && most == 0, is_never_zero = least > 0 || most < 0;
  switch (predicate) {
    case Predicate::kEq:
      return decide(is_zero, is_never_zero);
    case Predicate::kNe:
      return decide(is_never_zero, is_zero);
    case Predicate::kLt:
      return decide(most < 0, least >= 0);
    case Predicate::kLe:
      return decide(most <= 0, least > 0);
    case Predicate::kGt:
      return decide(least > 0, most <= 0);
    case Predicate::kGe:
      return decide(least >= 0, most < 0);
  }
}

// Whether the type holds the value of each of the turns, so that nothing has wrapped.
bool Progressions::Fits(Progression progression, mlir::Type element) const {
  const bool is_unsigned = element.isUnsignedInteger() || element.isInteger(1);
  const int bits = static_cast<int>(element.getIntOrFloatBitWidth());
  const double end = std::min(std::ldexp(1.0, is_unsigned ? bits : bits - 1), kLargest);
  auto fits_at = [&](int64_t turn) {
    const double value = progression.start + static_cast<double>(progression.step) * turn;
    return value < end && value >= (is_unsigned ? 0 : -end);
  };
  return std::max(std::abs(progression.start), std::abs(progression.step)) <= kLargest &&
         fits_at(first_) && fits_at(last_);
}

}  // namespace modelc
