// graph-round-operands: converts the operands of f32 contractions to bf16, and keeps their sums
// f32.
//
// Constants are converted now, and other operands by the kernels that produce them.

#include "compiler/indexing/access.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

// Rounding before a transpose or a reshape leaves that free to be a view.
mlir::Value Rounded(mlir::Value value, llvm::DenseMap<mlir::Value, mlir::Value>& rounded) {
  if (const mlir::Value found = rounded.lookup(value)) return found;
  mlir::OpBuilder ops(value.getContext());
  ops.setInsertionPointAfterValue(value);
  mlir::Operation* move = value.getDefiningOp();
  if (!mlir::isa_and_present<graph::TransposeOp, graph::ReshapeOp>(move)) {
    return rounded[value] = graph::Builder(ops, value.getLoc()).Convert(value, ops.getBF16Type());
  }
  mlir::Operation* copy = ops.clone(*move);
  copy->setOperand(0, Rounded(move->getOperand(0), rounded));
  copy->getResult(0).setType(graph::TypeOf(value).clone(ops.getBF16Type()));
  return rounded[value] = copy->getResult(0);
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  llvm::DenseMap<mlir::Value, mlir::Value> rounded;
  function.walk([&](mlir::Operation* op) {
    if (!IsContraction(op) || AsksForHighest(op) || !graph::ElementOf(op->getOperand(0)).isF32())
      return;
    if (auto dot = mlir::dyn_cast<graph::DotOp>(op); dot && IsThin(dot)) return;
    for (mlir::OpOperand& operand : op->getOpOperands())
      operand.set(Rounded(operand.get(), rounded));
  });
  return ApplyRewrites(function);
}

}  // namespace

Pass RoundOperands() {
  return {"graph-round-operands", "Stores the operands of f32 contractions as bf16", RunOn};
}

}  // namespace modelc
