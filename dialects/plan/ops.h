// The plan dialect: kernel launches and copies over slices of one arena. ops.td defines each op.

#ifndef MODELC_DIALECTS_PLAN_OPS_H_
#define MODELC_DIALECTS_PLAN_OPS_H_

#include "dialects/graph/ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

// clang-format off
#include "dialects/plan/dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/types.h.inc"
#define GET_OP_CLASSES
#include "dialects/plan/ops.h.inc"
// clang-format on

namespace modelc::plan {

BufferType BufferOfSize(mlir::MLIRContext* context, Size bytes);
// The buffer that holds a tensor of this type.
BufferType BufferFor(mlir::Type tensor);

// In bytes. The second throws SizeError if the size is open.
inline Size SizeOf(mlir::Value buffer) {
  return Size::Decode(mlir::cast<BufferType>(buffer.getType()).getEncodedBytes());
}
inline int64_t BytesOf(mlir::Value buffer) { return SizeOf(buffer).fixed(); }

// The buffer itself, or the one that it is a part or a view of.
mlir::Value WholeOf(mlir::Value buffer);

}  // namespace modelc::plan

#endif  // MODELC_DIALECTS_PLAN_OPS_H_
