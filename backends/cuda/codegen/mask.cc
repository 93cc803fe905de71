#include "backends/cuda/codegen/mask.h"

#include "compiler/constants.h"
#include "compiler/indexing/access.h"

namespace modelc::cuda {
namespace {

Access BehindMoves(Access access) {
  for (mlir::Operation* op = access.value.getDefiningOp(); op && IsMove(op);
       op = access.value.getDefiningOp())
    access = {op->getOperand(0), MovedFrom(op, access.point)};
  return access;
}

std::optional<double> ConstantBehind(const Access& access) {
  const std::optional<HostTensor> splat = SplatOf(BehindMoves(access).value);
  return splat ? std::optional(splat->DoubleAt(0)) : std::nullopt;
}

// An i32 or an i64 that is made of positions and constants, and cannot overflow.
std::optional<Index> PositionBehind(const Access& wanted, int depth = 4) {
  constexpr int64_t kLargest = 1 << 29;
  const auto [value, point] = BehindMoves(wanted);
  mlir::Operation* op = value.getDefiningOp();
  if (!op || depth == 0 || (DTypeOf(value) != DType::kI32 && DTypeOf(value) != DType::kI64))
    return std::nullopt;
  std::optional<Index> position;
  if (auto iota = mlir::dyn_cast<graph::IotaOp>(op)) {
    position = point[iota.getDim()];
  } else if (const std::optional<double> number = ConstantBehind(wanted)) {
    position = static_cast<int64_t>(std::clamp<double>(*number, -kLargest, kLargest));
  } else if (mlir::isa<graph::AddOp, graph::SubOp>(op)) {
    const auto a = PositionBehind({op->getOperand(0), point}, depth - 1),
               b = PositionBehind({op->getOperand(1), point}, depth - 1);
    if (a && b) position = mlir::isa<graph::AddOp>(op) ? *a + *b : *a - *b;
  }
  return position && position->min() > -kLargest && position->max() < kLargest ? position
                                                                               : std::nullopt;
}

// A number that is negative just where the condition is false.
std::optional<Index> MarginOf(const Access& condition) {
  using enum graph::Predicate;
  const auto [value, point] = BehindMoves(condition);
  auto compare = value.getDefiningOp<graph::CompareOp>();
  if (!compare || compare.getPredicate() == kEq || compare.getPredicate() == kNe)
    return std::nullopt;
  const auto a = PositionBehind({compare->getOperand(0), point}),
             b = PositionBehind({compare->getOperand(1), point});
  if (!a || !b) return std::nullopt;
  const graph::Predicate predicate = compare.getPredicate();
  return (predicate == kGe || predicate == kGt ? *a - *b : *b - *a) -
         (predicate == kGt || predicate == kLt);
}

}  // namespace

std::optional<TrailingMask> TrailingMask::Of(graph::AttentionOp attention) {
  mlir::Value score = attention.getScore().front().back().getOperand(0);
  if (auto convert = score.getDefiningOp<graph::ConvertOp>();
      convert && DTypeOf(score) == DType::kF32)
    score = convert->getOperand(0);
  auto select = score.getDefiningOp<graph::SelectOp>();
  if (!select || attention.getExtras().empty()) return std::nullopt;
  IndexSpace space;
  const Point point = LoopPoint(graph::TypeOf(attention.getExtras()[0]), space);
  auto extra = [&](int operand) -> std::optional<Access> {
    auto argument = mlir::dyn_cast<mlir::BlockArgument>(select->getOperand(operand));
    if (!argument || argument.getArgNumber() == 0) return std::nullopt;
    return Access{attention.getExtras()[argument.getArgNumber() - 1], point};
  };
  const bool hides_if_true = extra(1).has_value();
  const std::optional<Access> condition = extra(0), filler = extra(hides_if_true ? 1 : 2);
  std::optional<Index> margin = condition ? MarginOf(*condition) : std::nullopt;
  const std::optional<double> hidden = filler ? ConstantBehind(*filler) : std::nullopt;
  if (!margin || !hidden) return std::nullopt;
  if (hides_if_true) margin = Index(-1) - *margin;

  const Index &query = point[point.size() - 2], &key = point.back();
  auto factor = [&](const Index& position) {
    return position.AsAtom() ? margin->FactorOf(position.AsAtom()).value_or(0) : 0;
  };
  const TrailingMask mask{-factor(key), factor(query), margin->constant(), *hidden};
  const bool is_all = *margin == query * mask.per_query - key * mask.per_key + mask.offset;
  return is_all && mask.per_key > 0 && mask.per_query >= 0 ? std::optional(mask) : std::nullopt;
}

}  // namespace modelc::cuda
