// Moves a window of a tensor between HBM and VMEM.

#ifndef MODELC_BACKENDS_TPU_DEVICE_DMA_H_
#define MODELC_BACKENDS_TPU_DEVICE_DMA_H_

#include <cstdint>
#include <span>

#include "backends/tpu/program.pb.h"

namespace modelc::tpu {

struct Traffic {
  int64_t useful = 0, moved = 0;  // In elements.
};

// HBM is read and written in whole rows of lanes, so each contiguous run is rounded up to those.
Traffic TrafficOf(const Instruction& dma, std::span<const int64_t> starts);

// `vmem` is the window's first element.
void MoveWindow(const Instruction& dma, std::span<const int64_t> starts, char* hbm, char* vmem);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_DMA_H_
