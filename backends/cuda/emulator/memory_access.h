// Turns a warp's addresses into host pointers, with every check and count on the way.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_MEMORY_ACCESS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_MEMORY_ACCESS_H_

#include <cstdint>

#include "backends/cuda/emulator/machine.h"

namespace modelc::cuda::emulator {

struct MemoryAccess {
  Access kind;
  Space space;
  LaneMask lanes;
  uint32_t size;  // Also the alignment.
  // For a read of global memory: how many of those bytes each lane needs, if not all.
  const uint32_t* partial_sizes = nullptr;
  uint64_t addresses[kLanes];
  char* pointers[kLanes];  // The result. Only those of `lanes` mean anything.

  // Leaves the arrays alone, since this is made for every memory instruction.
  MemoryAccess(Access kind, Space space, LaneMask lanes, uint32_t size)
      : kind(kind), space(space), lanes(lanes), size(size) {}
};

inline void CountExecution(const Warp& warp, const Instruction& instruction) {
  if (instruction.traffic >= 0 && !warp.block->traffic.empty())
    ++warp.block->traffic[instruction.traffic].executions;
}

// Fills in the addresses from slot `operand`.
inline void ReadAddresses(const Warp& warp, const Instruction& instruction, int operand,
                          int32_t offset, MemoryAccess& access) {
  if (instruction.wide >> operand & 1) {
    const uint64_t* __restrict base = warp.Lanes<uint64_t>(instruction.slots[operand]);
    for (int lane = 0; lane < kLanes; ++lane) access.addresses[lane] = base[lane] + offset;
  } else {
    const uint32_t* __restrict base = warp.Lanes(instruction.slots[operand]);
    for (int lane = 0; lane < kLanes; ++lane) access.addresses[lane] = base[lane] + offset;
  }
}

// One lane's address in slot `operand`.
inline uint64_t AddressOf(const Warp& warp, const Instruction& instruction, int operand,
                          int32_t offset, int lane) {
  const uint64_t address = warp.Get(instruction, operand, lane) + offset;
  return instruction.wide >> operand & 1 ? address : static_cast<uint32_t>(address);
}

// Makes the generic addresses of an instruction that reaches only shared memory into shared ones.
inline void AssumeShared(MemoryAccess& access) {
  if (access.space != Space::kGeneric) return;
  for (uint64_t& address : access.addresses) address -= kSharedWindow;
  access.space = Space::kShared;
}

// Fills in the pointers, or reports a fault and returns false. The caller must then make the
// access.
bool Locate(Warp& warp, const Instruction& instruction, MemoryAccess& access);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_MEMORY_ACCESS_H_
