// A block's sixteen named barriers, at which warps wait (bar.sync, bar.red) or only arrive.
//
// A barrier counts whole warps. Without a thread count, it waits for all that have not exited.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_BARRIERS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_BARRIERS_H_

#include <array>
#include <cstdint>
#include <span>

#include "backends/cuda/emulator/machine.h"

namespace modelc::cuda::emulator {

class Barriers {
 public:
  explicit Barriers(std::span<Warp> warps) : warps_(warps) {}

  void StartBlock();
  // Counts the warps that have come to a barrier, and lets those go on that may. False on a fault.
  bool Advance();

 private:
  struct Barrier {
    uint32_t thread_count = 0;
    uint32_t arrived = 0, waiting = 0;  // A bit a warp.
    Clock clock;
  };

  bool Arrive(Warp& warp, uint32_t number);
  void Complete(Barrier& barrier);
  void Reduce(uint32_t members);

  std::span<Warp> warps_;
  std::array<Barrier, 16> barriers_;
  uint32_t waiting_ = 0;  // At any barrier.
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_BARRIERS_H_
