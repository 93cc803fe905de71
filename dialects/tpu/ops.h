// The tpu dialect: one kernel as a TPU core runs it. ops.td defines each op.

#ifndef MODELC_DIALECTS_TPU_OPS_H_
#define MODELC_DIALECTS_TPU_OPS_H_

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

// clang-format off
#include "dialects/tpu/dialect.h.inc"
#include "dialects/tpu/enums.h.inc"
#define GET_OP_CLASSES
#include "dialects/tpu/ops.h.inc"
// clang-format on

namespace modelc::tpu {

int64_t BytesOf(mlir::MemRefType buffer);

}  // namespace modelc::tpu

#endif  // MODELC_DIALECTS_TPU_OPS_H_
