// Takes a kernel's module through LLVM's NVPTX back end.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_PTX_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_PTX_H_

#include <string>

#include "backends/cuda/codegen/description.h"
#include "mlir/IR/BuiltinOps.h"

namespace modelc::cuda {

// Changes `kernel` on the way.
mlir::FailureOr<std::string> CompileToPtx(mlir::ModuleOp kernel, const Description& gpu);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_PTX_H_
