// The Target for NVIDIA GPUs.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_CUDA_TARGET_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_CUDA_TARGET_H_

#include <memory>

#include "backends/cuda/abi.h"
#include "backends/cuda/codegen/description.h"
#include "compiler/target.h"

namespace modelc::cuda {

// Takes the GPU in place of `options.arch`.
std::unique_ptr<Target> CreateTarget(Description gpu, const TargetOptions& options);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_CUDA_TARGET_H_
