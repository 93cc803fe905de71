// Takes a kernel's module through LLVM's NVPTX back end.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_PTX_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_PTX_H_

#include <string>

#include "backends/cuda/codegen/description.h"
#include "mlir/IR/BuiltinOps.h"

namespace modelc::cuda {

// PTX 8.1 lets an entry have more than 4 KiB of parameters, and came with CUDA 12.1.
inline constexpr uint32_t kLeastDriverVersion = 12010;

// Changes `kernel` on the way.
mlir::FailureOr<std::string> CompileToPtx(mlir::ModuleOp kernel, const Description& gpu);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_PTX_H_
