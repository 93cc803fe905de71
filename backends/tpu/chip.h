// What follows from a chip's description.

#ifndef MODELC_BACKENDS_TPU_CHIP_H_
#define MODELC_BACKENDS_TPU_CHIP_H_

#include <cstdint>

#include "absl/status/status.h"
#include "backends/tpu/chip.pb.h"

namespace modelc::tpu {

inline constexpr char kTargetName[] = "tpu";

// A vector register, and a tile in HBM.
inline constexpr int64_t kSublanes = 8, kLanes = 128;

// Refuses a chip that could not exist, or could not hold one product's tiles.
absl::Status CheckChip(const Chip& chip);

inline int64_t VmemBytes(const Chip& chip) { return chip.vmem_mib() * (1 << 20); }
inline int64_t HbmBytes(const Chip& chip) { return chip.hbm_gb() * 1e9; }
inline double CyclesIn(double nanoseconds, const Chip& chip) {
  return nanoseconds * chip.clock_mhz() / 1e3;
}
inline double DmaLatency(const Chip& chip) { return CyclesIn(chip.dma_latency_ns(), chip); }

// Each core has an equal share of the bandwidth.
inline double DmaBytesPerCycle(const Chip& chip) {
  return chip.hbm_gb_per_s() * chip.hbm_efficiency() * 1e3 / chip.clock_mhz() / chip.cores();
}

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CHIP_H_
