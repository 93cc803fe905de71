#include "compiler/passes/attention/regions.h"

#include "compiler/constants.h"

namespace modelc::attention {

using mlir::Value;

void Regions::Add(llvm::ArrayRef<Value> leaves, llvm::ArrayRef<Access> results) {
  const mlir::Location location = builder_.location();
  mlir::Block& block = *blocks_.emplace_back(std::make_unique<mlir::Block>());
  mlir::OpBuilder op_builder(location.getContext());
  op_builder.setInsertionPointToEnd(&block);
  graph::Builder inner(op_builder, location);

  leaves_.clear();
  copies_.clear();
  for (Value leaf : leaves) {
    const Value argument =
        block.addArgument(mlir::RankedTensorType::get({}, op_builder.getF32Type()), location);
    if (leaf) leaves_[leaf] = argument;
  }
  for (Value extra : extras_) block.addArgument(graph::ScalarLike(extra.getType()), location);
  const auto yielded =
      llvm::map_to_vector(results, [&](const Access& result) { return Copy(result, inner); });
  graph::YieldOp::create(op_builder, location, yielded);
}

void Regions::MoveInto(mlir::Operation* op) {
  for (auto [region, block] : llvm::zip_equal(op->getRegions(), blocks_))
    region.push_back(block.release());
}

Value Regions::Copy(const Access& access, graph::Builder& inner) {
  const Value value = access.value;
  if (const std::optional<HostTensor> splat = SplatOf(value))
    return inner.Constant(ToAttribute(value.getContext(), *splat));
  if (!uses_.IsInner(value)) return ArgumentFor(BehindMoves(access));
  if (const Value copy = copies_.lookup(value)) return copy;
  const Value leaf = leaves_.lookup(value);
  const Value copy = leaf ? inner.Convert(leaf, graph::ElementOf(value))
                          : CopyOp(value.getDefiningOp(), uses_.inner.lookup(value), inner);
  return copies_[value] = copy;
}

Value Regions::CopyOp(mlir::Operation* op, PointRef point, graph::Builder& inner) {
  auto operand = [&](int number) { return Access{op->getOperand(number), Point(point)}; };
  const mlir::Type element = graph::ElementOf(op->getResult(0));
  if (IsMove(op)) return Copy({op->getOperand(0), MovedFrom(op, point)}, inner);

  // A product is not rounded to 16 bits only to be widened again.
  if (mlir::isa<graph::ConvertOp>(op) && element.isF32()) {
    if (const Value leaf = leaves_.lookup(BehindMoves(operand(0)).value)) return leaf;
  }

  // A division for each score would take as long as the exponential and the products together.
  if (mlir::isa<graph::DivOp>(op) && element.isFloat()) {
    Value inverse;
    const std::optional<HostTensor> divisor = SplatOf(op->getOperand(1));
    if (divisor && std::isnormal(static_cast<float>(1 / divisor->DoubleAt(0)))) {
      inverse = inner.Splat(1 / divisor->DoubleAt(0), inner.op_builder().getF32Type());
    } else if (BehindConversions(operand(1)) == total_) {
      inverse = ArgumentFor(total_, /*inverted=*/true);
    }
    if (inverse)
      return inner.Convert(inner.Mul(inner.Widen(Copy(operand(0), inner)), inverse), element);
  }

  const auto operands = llvm::map_to_vector(llvm::seq<int>(op->getNumOperands()), [&](int number) {
    return Copy(operand(number), inner);
  });
  mlir::Operation* copy = inner.op_builder().clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(graph::ScalarLike(op->getResultTypes()[0]));
  return copy->getResult(0);
}

Value Regions::ArgumentFor(const Access& extra, bool inverted) {
  const size_t number = llvm::find(sources_, std::pair(extra, inverted)) - sources_.begin();
  if (number == sources_.size()) {
    sources_.emplace_back(extra, inverted);
    const Value source = inverted ? builder_.Div(1.0, builder_.Widen(extra.value)) : extra.value;
    extras_.push_back(Arrange(builder_, {source, extra.point}, variables_));
    for (const auto& block : blocks_)
      block->addArgument(graph::ScalarLike(source.getType()), builder_.location());
  }
  return blocks_.back()->getArguments().take_back(extras_.size())[number];
}

}  // namespace modelc::attention
