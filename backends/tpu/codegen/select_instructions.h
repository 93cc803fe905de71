// Turns the shared emitters' arithmetic, which is in the LLVM dialect, into the tpu dialect's.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_SELECT_INSTRUCTIONS_H_
#define MODELC_BACKENDS_TPU_CODEGEN_SELECT_INSTRUCTIONS_H_

#include "dialects/tpu/ops.h"

namespace modelc::tpu {

// Then folds it, shares what repeats, moves invariants out of loops, and verifies the kernel.
mlir::LogicalResult SelectInstructions(KernelOp kernel);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_SELECT_INSTRUCTIONS_H_
