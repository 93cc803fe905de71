#include "compiler/passes/attention/masks.h"

#include "compiler/constants.h"
#include "compiler/passes/open_sizes.h"

namespace modelc::attention {
namespace {

using mlir::Operation;
using mlir::Value;

// With fewer keys, a kernel takes them all in one or two steps.
constexpr int64_t kLeastKeys = 128;

// A select is taken for a mask if it gives a score of at most this.
constexpr double kLowScore = -1000;

// An added number hides a key if it is at most this, as -1e9 is even in bf16. No other term is
// taken to make up for half of it: at that size, f32 scores are 32 apart, and their softmax means
// nothing.
constexpr double kAbsorbingScore = -9e8;

// A bias is searched for such numbers only if this many scores share each of its elements.
constexpr int64_t kLeastSharing = 2;

struct Condition {
  enum class Kind { kTrue, kFalse, kAbsorbing };

  Access tensor;
  Kind hides_if;
};

// Where any of the conditions holds, a value is at most `ceiling`.
struct Hiding {
  llvm::SmallVector<Condition> conditions;
  double ceiling = -INFINITY;
};

std::optional<double> NumberIn(Value value) {
  const std::optional<HostTensor> splat = SplatOf(value);
  return splat ? std::optional(splat->DoubleAt(0)) : std::nullopt;
}

// Follows the one inner operand of each op back from the scores.
Hiding HidingOf(Value value, const UsesMatch& uses) {
  Operation* op = value.getDefiningOp();
  const auto inner = llvm::filter_to_vector(op->getOperands(),
                                            [&](Value operand) { return uses.IsInner(operand); });
  if (inner.size() != 1) return {};
  Hiding hiding = HidingOf(inner[0], uses);
  if (IsMove(op) || mlir::isa<graph::ConvertOp>(op))
    return graph::IsFloat(value) ? hiding : Hiding();

  const Point point = uses.inner.lookup(value);
  const bool is_last = op->getOperands().back() == inner[0];
  const Value other =
      op->getOperand(op->getNumOperands() - (is_last && op->getNumOperands() > 1 ? 2 : 1));
  const std::optional<double> number = NumberIn(other);

  if (mlir::isa<graph::SelectOp>(op) && op->getOperand(0) != inner[0] && number &&
      *number <= kLowScore) {
    hiding.conditions.push_back({BehindMoves({op->getOperand(0), point}),
                                 is_last ? Condition::Kind::kTrue : Condition::Kind::kFalse});
    hiding.ceiling = std::max(hiding.ceiling, *number);
    return hiding;
  }
  if (number && *number > 0 && std::isfinite(*number) &&
      (mlir::isa<graph::MulOp>(op) || (mlir::isa<graph::DivOp>(op) && !is_last))) {
    hiding.ceiling *= mlir::isa<graph::MulOp>(op) ? *number : 1 / *number;
    return hiding;
  }
  if (!mlir::isa<graph::AddOp>(op)) return {};
  if (hiding.ceiling > kAbsorbingScore) hiding = {};
  const Access bias = BehindWidening({other, point});
  if (!number && kLeastSharing * LargeCountOf(bias.value) <= LargeCountOf(value)) {
    hiding.conditions.push_back({bias, Condition::Kind::kAbsorbing});
    hiding.ceiling = std::max(hiding.ceiling, kAbsorbingScore);
  }
  hiding.ceiling /= 2;
  return hiding;
}

// `variables` end with the key.
graph::Builder::Values BuildRange(graph::Builder& builder, llvm::ArrayRef<Condition> conditions,
                                  PointRef variables) {
  const Sizes shape = SizesOf(variables);
  const mlir::Type i32 = builder.op_builder().getI32Type();
  Value hidden = builder.Splat(0, builder.op_builder().getI1Type(), shape);
  for (const Condition& condition : conditions) {
    Value hides = Arrange(builder, condition.tensor, variables);
    if (condition.hides_if == Condition::Kind::kFalse) hides = builder.Unary<graph::NotOp>(hides);
    if (condition.hides_if == Condition::Kind::kAbsorbing)
      hides = builder.Compare(graph::Predicate::kLe, builder.Widen(hides), kAbsorbingScore);
    hidden = builder.Or(hidden, hides);
  }
  const int64_t key_dim = std::ssize(shape) - 1;
  const Value keys = builder.Iota(i32, shape, key_dim);
  builder.Require(INT32_MAX - shape.back(), "attention with a mask cannot have 2^31 keys or more");
  const Value count = SizeAs(builder, shape.back(), i32);
  const Value zero = builder.Splat(0, i32);
  return builder.Reduce(
      {builder.Select(hidden, count, keys), builder.Select(hidden, zero, builder.Add(keys, 1.0))},
      {count, zero}, key_dim, [&](mlir::ValueRange a, mlir::ValueRange b) {
        return graph::Builder::Values{builder.Min(a[0], b[0]), builder.Max(a[1], b[1])};
      });
}

}  // namespace

std::optional<Visibility> MaskFinder::Find(const ForwardMatch& forward, const UsesMatch& uses) {
  const Size keys = forward.key.max() + 1;
  if (LargeValueOf(keys) < kLeastKeys || keys.least() > INT32_MAX) return std::nullopt;
  Hiding hiding = HidingOf(forward.scores.value, uses);
  llvm::erase_if(hiding.conditions, [&](const Condition& condition) {
    return !llvm::is_contained(*VariablesOf(condition.tensor), forward.key);
  });
  if (hiding.conditions.empty()) return std::nullopt;

  Point variables = llvm::filter_to_vector<4>(forward.OfScores(), [&](const Index& variable) {
    return llvm::any_of(hiding.conditions, [&](const Condition& condition) {
      return llvm::is_contained(*VariablesOf(condition.tensor), variable);
    });
  });
  Built wanted{.signature = SizesOf(variables)};
  for (const Condition& condition : hiding.conditions) {
    wanted.sources.push_back(condition.tensor.value);
    wanted.signature.push_back(-1 - static_cast<int64_t>(condition.hides_if));
    const Point own = *VariablesOf(condition.tensor);
    for (const Index& variable : own)
      wanted.signature.push_back(llvm::find(variables, variable) - variables.begin());
  }

  // A range stands just before the first attention that needs it, so it serves the later ones.
  Operation* user = forward.output.value.getDefiningOp();
  auto found = llvm::find_if(built_, [&](const Built& built) {
    return built.sources == wanted.sources && built.signature == wanted.signature &&
           built.range[0].getDefiningOp()->getBlock() == user->getBlock() &&
           order_.IsBefore(built.range[0].getDefiningOp(), user);
  });
  if (found == built_.end()) {
    mlir::OpBuilder op_builder(user);
    graph::Builder builder(op_builder, wanted.sources[0].getLoc());
    wanted.range = BuildRange(builder, hiding.conditions, variables);
    found = built_.insert(built_.end(), wanted);
  }
  variables.pop_back();
  // On the way to the scores, the ceiling may be rounded to 8 bits, or overflow f32.
  constexpr double kRoundingUp = 0.99;
  const double lowest =
      hiding.ceiling == -INFINITY ? -INFINITY : std::numeric_limits<float>::lowest();
  return Visibility{{Access{found->range[0], variables}, Access{found->range[1], variables}},
                    std::max(hiding.ceiling, lowest) * kRoundingUp};
}

bool VanishesWithShare(Value value, const ForwardMatch& forward, const UsesMatch& uses) {
  llvm::SmallDenseMap<Value, bool> known;
  auto vanishes = [&](auto& self, Value own) -> bool {
    if (own == forward.shares.value || NumberIn(own) == 0) return true;
    if (!uses.IsInner(own)) return false;
    if (const auto found = known.find(own); found != known.end()) return found->second;
    Operation* op = own.getDefiningOp();
    auto operand = [&](int number) { return self(self, op->getOperand(number)); };
    bool result = false;
    if (IsMove(op) || mlir::isa<graph::ConvertOp, graph::NegOp, graph::DivOp>(op))
      result = operand(0);
    if (mlir::isa<graph::MulOp>(op)) result = operand(0) || operand(1);
    if (mlir::isa<graph::AddOp, graph::SubOp>(op)) result = operand(0) && operand(1);
    if (mlir::isa<graph::SelectOp>(op)) result = operand(1) && operand(2);
    return known[own] = result;
  };
  return vanishes(vanishes, value);
}

}  // namespace modelc::attention
