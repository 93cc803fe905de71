// What the CUDA code generator and the device agree on, besides program.proto.

#ifndef MODELC_BACKENDS_CUDA_ABI_H_
#define MODELC_BACKENDS_CUDA_ABI_H_

#include <cstdint>

#include "backends/cuda/program.pb.h"

namespace modelc::cuda {

inline constexpr char kTargetName[] = "cuda";

// Of every buffer, so that kernels can move 128 bits at a time.
inline constexpr int64_t kAlignment = 16;
inline constexpr int kWarpSize = 32;

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_ABI_H_
