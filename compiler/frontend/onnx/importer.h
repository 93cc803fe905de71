// Turns an ONNX model into a function of the graph dialect. Each op's location is its node's name.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_IMPORTER_H_
#define MODELC_COMPILER_FRONTEND_ONNX_IMPORTER_H_

#include <string_view>

#include "compiler/frontend/options.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace modelc::onnx {

// A model that needs what modelc lacks gives an Unimplemented error that lists all of it.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(std::string_view bytes,
                                                         const ImportOptions& options,
                                                         mlir::MLIRContext* context);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_IMPORTER_H_
