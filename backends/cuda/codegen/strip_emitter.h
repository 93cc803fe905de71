// Emits a depthwise convolution in strips, with the rest of its fusion as an epilogue.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_STRIP_EMITTER_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_STRIP_EMITTER_H_

#include "backends/cuda/codegen/kernel.h"

namespace modelc::cuda {

void EmitStrips(Kernel& kernel, const StripSchedule& schedule);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_STRIP_EMITTER_H_
