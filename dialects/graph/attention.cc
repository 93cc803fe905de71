// The rules of attention_ops.td.

#include "dialects/graph/ops.h"

namespace modelc::graph {
namespace {

using mlir::failure;
using mlir::FailureOr;
using mlir::LogicalResult;
using mlir::success;

LogicalResult CheckShapes(mlir::Operation* op, llvm::StringRef what, mlir::ValueRange tensors,
                          SizesRef shape) {
  for (mlir::Value tensor : tensors) {
    if (SizesOf(tensor) == shape) continue;
    return op->emitOpError() << "needs " << what << " of " << Show(shape) << ", not "
                             << Show(SizesOf(tensor));
  }
  return success();
}

Sizes ScoresShape(auto op) {
  return Join(SizesOf(op.getQueries()).drop_back(), SizesOf(op.getKeys()).drop_back().back());
}

// Checks the operands that both ops have, and gives the shape of attention's output.
FailureOr<Sizes> OutputShape(auto op) {
  const SizesRef queries = SizesOf(op.getQueries());
  const SizesRef keys = SizesOf(op.getKeys());
  const SizesRef values = SizesOf(op.getValues());
  if (keys.size() < 2 || queries.size() < keys.size() || values.size() != keys.size() ||
      queries.take_front(keys.size() - 2) != keys.drop_back(2) || queries.back() != keys.back() ||
      keys.drop_back() != values.drop_back()) {
    return op.emitOpError() << "cannot attend with " << Show(queries) << " to " << Show(keys)
                            << " and " << Show(values);
  }
  if (op.getVisible().size() != (op.getHiddenScore() ? 2 : 0))
    return op.emitOpError("needs both ends of the visible keys and a hidden score, or none");
  if (failed(CheckShapes(op, "visible keys", op.getVisible(), queries.drop_back())) ||
      failed(CheckShapes(op, "extras", op.getExtras(), ScoresShape(op)))) {
    return failure();
  }
  return Join(queries.drop_back(), values.back());
}

bool AreFloatScalars(mlir::TypeRange types) {
  return llvm::all_of(types, [](mlir::Type type) {
    auto scalar = mlir::dyn_cast<mlir::RankedTensorType>(type);
    return scalar && scalar.getRank() == 0 && scalar.getElementType().isFloat();
  });
}

// Checks a region of scalar ops from `floats` floats and the extras to some floats.
LogicalResult VerifyRegion(auto op, mlir::Region& region, size_t floats, size_t least_results,
                           size_t most_results) {
  mlir::Block& body = region.front();
  const mlir::TypeRange arguments = body.getArgumentTypes();
  if (arguments.size() < floats || !AreFloatScalars(arguments.take_front(floats)) ||
      !llvm::equal(arguments.drop_front(floats),
                   llvm::map_range(op.getExtras().getTypes(), ScalarLike))) {
    return op.emitOpError() << "needs a region that takes " << floats << " floats and its extras";
  }
  if (body.empty() || !mlir::isa<YieldOp>(body.back()) ||
      !AreFloatScalars(body.back().getOperandTypes()) ||
      body.back().getNumOperands() < least_results || body.back().getNumOperands() > most_results) {
    return op.emitOpError() << "needs a region that yields from " << least_results << " to "
                            << most_results << " floats";
  }
  return VerifyScalarOps(body);
}

}  // namespace

bool IsAttention(mlir::Operation* op) { return mlir::isa<AttentionOp, AttentionGradientOp>(op); }

FailureOr<Sizes> AttentionOp::inferShape() { return OutputShape(*this); }

LogicalResult AttentionOp::verifyRegions() {
  if (!getStatistics().empty() && getStatistics().size() != 2)
    return emitOpError("gives both statistics or none");
  if (failed(CheckShapes(*this, "statistics", getStatistics(), SizesOf(getQueries()).drop_back())))
    return failure();
  return VerifyRegion(*this, getScore(), 1, 1, 2);
}

FailureOr<Sizes> AttentionGradientOp::inferShape() {
  const FailureOr<Sizes> output = OutputShape(*this);
  if (failed(output) ||
      failed(CheckShapes(*this, "an output gradient", getOutputGradient(), *output)) ||
      failed(CheckShapes(*this, "largest scores", getLargest(), SizesRef(*output).drop_back()))) {
    return failure();
  }
  if (ElementOf(getOutputGradient()) != ElementOf(getQueries()))
    return emitOpError("needs an output gradient of its queries' type");
  const ShapeRef of = getOf();
  if (of.empty() || of.size() > getNumResults() || of.front() < 0 || of.back() > 2 ||
      std::ranges::adjacent_find(of, std::greater_equal()) != of.end()) {
    return emitOpError() << "needs a result for each of some of its first three operands, in "
                         << "order, but has " << getNumResults() << " for " << Show(of);
  }
  return Sizes(SizesOf(getOperand(of.front())));
}

LogicalResult AttentionGradientOp::verifyRegions() {
  for (auto [operand, gradient] : llvm::zip(getOf(), getResults())) {
    if (failed(CheckShapes(*this, "a gradient", gradient, SizesOf(getOperand(operand)))))
      return failure();
  }
  if (failed(CheckShapes(*this, "stored terms", getResults().drop_front(getOf().size()),
                         ScoresShape(*this))) ||
      failed(VerifyRegion(*this, getScore(), 1, 1, 1))) {
    return failure();
  }
  return VerifyRegion(*this, getTerms(), 3, getNumResults(), getNumResults());
}

}  // namespace modelc::graph
