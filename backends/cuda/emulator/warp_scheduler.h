// Runs one warp: splits it at branches, joins its paths again, and holds lanes at .sync
// instructions.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_WARP_SCHEDULER_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_WARP_SCHEDULER_H_

#include "backends/cuda/emulator/machine.h"

namespace modelc::cuda::emulator {

enum class WarpState {
  kStopped,  // Every lane has exited or waits.
  kPolling,  // The same, but some have only found that another thread is not done, and will go on.
  kYielded,  // It has looped for long, perhaps in wait for another warp.
  kFaulted,
};

WarpState RunWarp(Warp& warp);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_WARP_SCHEDULER_H_
