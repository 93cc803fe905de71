// graph-expand-ffts: leaves only the Fourier transforms that the target computes in one kernel.
// compiler/expand/fft_expansion.cc explains what becomes of the others.

#include "compiler/expand/fft_expansion.h"
#include "compiler/passes/passes.h"

namespace modelc {
namespace {

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const FftLimits& limits) {
  llvm::SmallVector<graph::FftOp> ops;
  // graph-simplify removes the empty ones.
  function.walk([&](graph::FftOp op) {
    if (graph::ElementCount(op.getResult(0)) != 0) ops.push_back(op);
  });
  for (graph::FftOp op : ops) {
    mlir::OpBuilder op_builder(op);
    graph::Builder builder(op_builder, op.getLoc());
    const graph::Builder::Values results = expand::ExpandFft(op, limits, builder);
    if (!builder.ok()) return mlir::failure();
    op->replaceAllUsesWith(results);
    op.erase();
  }
  return mlir::success();
}

}  // namespace

Pass ExpandFfts(const FftLimits& limits) {
  return {"graph-expand-ffts", "Makes short Fourier transforms, or matrix products, of long ones",
          [limits](mlir::func::FuncOp function) { return RunOn(function, limits); }};
}

}  // namespace modelc
