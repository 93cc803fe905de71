// What the CUDA code generator and the device agree on, besides program.proto.

#ifndef MODELC_BACKENDS_CUDA_ABI_H_
#define MODELC_BACKENDS_CUDA_ABI_H_

#include <cstdint>

#include "backends/cuda/program.pb.h"

namespace modelc::cuda {

inline constexpr char kTargetName[] = "cuda";

// As cuDriverGetVersion gives it. PTX 8.1, which lets an entry have more than 4 KiB of parameters,
// came with CUDA 12.1. That version also has every function that the device calls.
inline constexpr int kLeastDriverVersion = 12010;

// Of every buffer, so that kernels can move 128 bits at a time.
inline constexpr int64_t kAlignment = 16;
inline constexpr int kWarpSize = 32;
// Of each of Routine.counts. It leaves room below 2^31 for rounding up to whole tiles.
inline constexpr int64_t kMostCount = 2'000'000'000;

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_ABI_H_
