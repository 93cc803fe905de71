// What one warp's access costs in shared-memory wavefronts and global-memory sectors.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_TRAFFIC_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_TRAFFIC_H_

#include <cstdint>

#include "backends/cuda/emulator/counters.h"
#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

void CountWavefronts(const uint32_t* offsets, LaneMask lanes, uint32_t size, Traffic& traffic);

// Lane i asks for `sizes[i]` bytes, all within one sector.
void CountSectors(const uint64_t* addresses, const uint32_t* sizes, LaneMask lanes,
                  Traffic& traffic);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_TRAFFIC_H_
