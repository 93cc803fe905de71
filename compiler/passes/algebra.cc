// Rewrites that look at one op and its operands' producers.

#include <cmath>

#include "compiler/constants.h"
#include "compiler/passes/rewrites.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::ElementCount;
using graph::Opcode;
using graph::SizesOf;
using mlir::Value;

bool IsEmpty(Value value) { return ElementCount(value) == 0; }

// Of a float that is a power of two, if even f16 holds the inverse.
std::optional<double> ExactInverse(Value divisor) {
  const std::optional<HostTensor> splat = SplatOf(divisor);
  if (!splat || !graph::IsFloat(divisor)) return std::nullopt;
  int exponent = 0;
  const bool is_power = std::fabs(std::frexp(splat->DoubleAt(0), &exponent)) == 0.5;
  return is_power && std::abs(exponent) < 14 ? std::optional(1 / splat->DoubleAt(0)) : std::nullopt;
}

}  // namespace

Replacement RemoveEmpty(mlir::Operation* op, Builder& builder) {
  if (mlir::isa<graph::ConstantOp>(op)) return std::nullopt;
  auto zeros = [&] {
    return llvm::map_to_vector<2>(op->getResults(),
                                  [&](Value result) { return builder.SplatLike(0, result); });
  };
  auto fill = [&](mlir::ValueRange scalars) {
    return llvm::map_to_vector<2>(scalars, [&](Value scalar) {
      return builder.BroadcastTo(scalar, SizesOf(op->getResult(0)));
    });
  };
  if (IsEmpty(op->getResult(0))) return zeros();
  if (llvm::none_of(op->getOperands(), IsEmpty)) return std::nullopt;
  if (mlir::isa<graph::DotOp, graph::ConvOp>(op)) return zeros();
  if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(op))
    return Builder::Values(scatter.getInputs());
  if (auto concat = mlir::dyn_cast<graph::ConcatOp>(op)) {
    return ReplaceWith(builder.Concat(
        llvm::filter_to_vector(concat.getInputs(), std::not_fn(IsEmpty)), concat.getDim()));
  }
  // Any other op can have only an open result, which a valid run finds to be empty too.
  if (!mlir::isa<graph::PadOp, graph::ReduceOp, graph::ReduceWindowOp>(op)) return zeros();
  // The last operands are the pad's value, or the reduction's initial values.
  return fill(op->getOperands().take_back(op->getNumResults()));
}

Replacement ApplyIdentities(mlir::Operation* op, Builder& builder) {
  auto binary = mlir::dyn_cast<graph::Elementwise>(op);
  if (!binary || op->getNumOperands() != 2) return std::nullopt;
  const Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  auto without_rhs = [&](double neutral) {
    return IsSplatOf(rhs, neutral) ? ReplaceWith(lhs) : std::nullopt;
  };
  auto without_either = [&](double neutral) {
    return IsSplatOf(lhs, neutral) ? ReplaceWith(rhs) : without_rhs(neutral);
  };
  switch (binary.getOpcode()) {
    case Opcode::kAdd:
    case Opcode::kOr:
    case Opcode::kXor:
      return without_either(-0.0);  // Adding +0 would turn -0 into +0.
    case Opcode::kSub:
      return without_rhs(0);
    case Opcode::kMul:
      return without_either(1);
    case Opcode::kAnd:
      return without_either(graph::ElementOf(lhs).isInteger(1) ? 1 : -1);
    case Opcode::kDiv:
      if (const std::optional<double> inverse = ExactInverse(rhs))
        return ReplaceWith(builder.Mul(lhs, *inverse));
      return without_rhs(1);
    case Opcode::kPow:
      if (IsSplatOf(rhs, 2)) return ReplaceWith(builder.Mul(lhs, lhs));
      if (IsSplatOf(rhs, 3)) {
        const Value wide = builder.Widen(lhs);
        const Value cube = builder.Mul(builder.Mul(wide, wide), wide);
        return ReplaceWith(builder.Convert(cube, graph::ElementOf(lhs)));
      }
      return without_rhs(1);
    default:
      return std::nullopt;
  }
}

Replacement RemoveUnitReduction(mlir::Operation* op, Builder& builder) {
  auto reduce = mlir::dyn_cast<graph::ReduceOp>(op);
  mlir::Operation* combiner = reduce ? graph::SoleCombinerOp(reduce.getCombiner()) : nullptr;
  if (!combiner || ElementCount(reduce.getInputs()[0]) != ElementCount(reduce.getResult(0)))
    return std::nullopt;
  const SizesRef shape = SizesOf(reduce.getResult(0));
  const Value init = builder.BroadcastTo(reduce.getInits()[0], shape);
  const Value element = builder.Reshape(reduce.getInputs()[0], shape);
  mlir::Operation* combined = builder.op_builder().clone(*combiner);
  combined->setLoc(op->getLoc());
  combined->setOperands({init, element});
  combined->getResult(0).setType(element.getType());
  return ReplaceWith(combined->getResult(0));
}

Replacement CompareAfterRelu(mlir::Operation* op, Builder& builder) {
  auto compare = mlir::dyn_cast<graph::CompareOp>(op);
  if (!compare || compare.getPredicate() != graph::Predicate::kGt ||
      !IsSplatOf(op->getOperand(1), 0)) {
    return std::nullopt;
  }
  const Value input = op->getOperand(0);
  for (mlir::Operation* user : input.getUsers()) {
    if (mlir::isa<graph::MaxOp>(user) && user->getOperand(0) == input &&
        IsSplatOf(user->getOperand(1), 0) && !user->use_empty() &&
        user->getBlock() == op->getBlock() && user->isBeforeInBlock(op)) {
      return ReplaceWith(
          builder.Compare(graph::Predicate::kGt, user->getResult(0), op->getOperand(1)));
    }
  }
  return std::nullopt;
}

Replacement UndoWidening(mlir::Operation* op, Builder& builder) {
  if (!mlir::isa<graph::ConvertOp>(op)) return std::nullopt;
  llvm::SmallVector<mlir::Operation*> moves;
  Value value = op->getOperand(0);
  while (mlir::isa_and_present<graph::ReshapeOp, graph::TransposeOp>(value.getDefiningOp()))
    value = moves.emplace_back(value.getDefiningOp())->getOperand(0);
  const mlir::Type narrow = graph::ElementOf(op->getResult(0));
  auto widening = value.getDefiningOp<graph::ConvertOp>();
  if (!widening || graph::ElementOf(widening.getInput()) != narrow || !narrow.isFloat() ||
      !graph::IsFloat(value) ||
      graph::ElementBytes(graph::ElementOf(value)) <= graph::ElementBytes(narrow)) {
    return std::nullopt;
  }
  value = widening.getInput();
  for (mlir::Operation* move : llvm::reverse(moves)) {
    auto transpose = mlir::dyn_cast<graph::TransposeOp>(move);
    value = transpose ? builder.Transpose(value, transpose.getPermutation())
                      : builder.Reshape(value, SizesOf(move->getResult(0)));
  }
  return ReplaceWith(value);
}

Replacement SelectUpdates(mlir::Operation* op, Builder& builder) {
  auto select = mlir::dyn_cast<graph::SelectOp>(op);
  auto condition = select ? select.getCondition().getDefiningOp<graph::BroadcastOp>() : nullptr;
  if (!condition) return std::nullopt;
  auto updating = [](Value updated, Value old) {
    auto scatter = updated.getDefiningOp<graph::ScatterOp>();
    return scatter && scatter->hasOneUse() && scatter.getInputs() == mlir::ValueRange(old)
               ? scatter
               : nullptr;
  };
  const graph::ScatterOp if_true = updating(select.getOnTrue(), select.getOnFalse());
  graph::ScatterOp scatter = if_true ? if_true : updating(select.getOnFalse(), select.getOnTrue());
  if (!scatter) return std::nullopt;

  // Where the condition varies, as in a vmap of a branch, the updates must vary alike.
  const SizesRef updates = SizesOf(scatter.getUpdates()[0]);
  Sizes sizes;
  graph::Shape dims;
  for (auto [dim, size] : llvm::zip(condition.getDims(), SizesOf(condition.getInput()))) {
    if (size == 1) continue;
    const int64_t along = scatter.getWindow()[dim];
    if (along == graph::kNoDim || updates[along] != size ||
        llvm::is_contained(scatter.getIndexed(), dim)) {
      return std::nullopt;
    }
    sizes.push_back(size);
    dims.push_back(along);
  }
  const Value holds =
      builder.Broadcast(builder.Reshape(condition.getInput(), sizes), updates, dims);
  // An update whose start is negative is left out.
  Value start = scatter.getIndices()[0];
  if (graph::ElementOf(start).isUnsignedInteger())
    start = builder.Convert(start, builder.op_builder().getI64Type());
  const Value nowhere = builder.SplatLike(-1, start);
  start = if_true ? builder.Select(holds, start, nowhere) : builder.Select(holds, nowhere, start);
  auto fewer = mlir::cast<graph::ScatterOp>(builder.op_builder().clone(*scatter));
  fewer.getIndicesMutable()[0].set(start);
  return ReplaceWith(fewer.getResult(0));
}

Replacement SinkBroadcast(mlir::Operation* op, Builder& builder) {
  if (!mlir::isa<graph::Elementwise>(op)) return std::nullopt;
  graph::BroadcastOp model;
  for (Value operand : op->getOperands()) {
    if (SplatOf(operand)) continue;
    auto broadcast = operand.getDefiningOp<graph::BroadcastOp>();
    if (!model) model = broadcast;
    if (!broadcast || broadcast.getDims() != model.getDims() ||
        SizesOf(broadcast.getInput()) != SizesOf(model.getInput())) {
      return std::nullopt;
    }
  }
  if (!model) return std::nullopt;

  const SizesRef shape = SizesOf(model.getInput());
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
    if (auto broadcast = operand.getDefiningOp<graph::BroadcastOp>()) return broadcast.getInput();
    return builder.BroadcastTo(builder.Constant(ToAttribute(op->getContext(), *SplatOf(operand))),
                               shape);
  });
  mlir::Operation* small = builder.op_builder().clone(*op);
  small->setOperands(operands);
  small->getResult(0).setType(graph::WithSizes(graph::TypeOf(op->getResult(0)), shape));
  return ReplaceWith(builder.Broadcast(small->getResult(0), SizesOf(model), model.getDims()));
}

}  // namespace modelc
