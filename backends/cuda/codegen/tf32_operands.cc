#include "backends/cuda/codegen/tf32_operands.h"

#include "compiler/indexing/accuracy.h"
#include "dialects/graph/ops.h"

namespace modelc::cuda {
namespace {

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  function.walk([](graph::SelectOp select) {
    if (!select->hasAttr(kTf32OperandAttribute)) return;
    select->getResult(0).replaceAllUsesWith(select->getOperand(1));
    select.erase();
  });
  return mlir::success();
}

}  // namespace

Pass UnroundTf32Operands() {
  return {"cuda-unround-tf32-operands", "Leaves rounding to tf32 to the tensor cores", RunOn};
}

}  // namespace modelc::cuda
