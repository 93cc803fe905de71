// How well a kernel uses shared memory's banks and global memory's sectors.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_COUNTERS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_COUNTERS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace modelc::cuda::emulator {

struct Traffic {
  int64_t executions = 0;  // By a warp with at least one active lane.
  // Passes through shared memory's 32 banks, and how many there would be without conflicts.
  int64_t wavefronts = 0;
  int64_t ideal_wavefronts = 0;
  // The 32-byte sectors of global memory touched, and the fewest that could hold the same bytes.
  int64_t sectors = 0;
  int64_t ideal_sectors = 0;

  Traffic& operator+=(const Traffic& other) {
    executions += other.executions;
    wavefronts += other.wavefronts;
    ideal_wavefronts += other.ideal_wavefronts;
    sectors += other.sectors;
    ideal_sectors += other.ideal_sectors;
    return *this;
  }
};

struct MemoryInstruction : Traffic {
  int line = 0;
  std::string text;
  bool in_loop = false;
};

struct Counters {
  // Every instruction that may reach shared or global memory, in the order of the text.
  std::vector<MemoryInstruction> memory_instructions;
  Traffic total;
  int64_t warp_instructions = 0;
  int64_t mma_instructions = 0;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_COUNTERS_H_
