// Runs PTX on the host, and reports what a GPU would pass over in silence: accesses that are out of
// bounds, misaligned or uninitialised, races in shared memory, and deadlocks. docs/targets.md has
// the rules.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_EMULATOR_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_EMULATOR_H_

#include <cstdint>

#include "absl/status/status.h"
#include "backends/cuda/emulator/counters.h"
#include "backends/cuda/emulator/global_memory.h"
#include "backends/cuda/emulator/module.h"

namespace modelc::cuda::emulator {

struct LaunchShape {
  uint32_t grid[3] = {1, 1, 1};
  uint32_t block[3] = {1, 1, 1};
  uint32_t shared_bytes = 0;  // Dynamic shared memory.
};

// Runs a kernel to its end. `parameters[i]` points at the value of parameter i. `counters`, if
// given, must be new or come from launches of the same function, and is added to.
//
// A shape that the kernel or a GPU does not allow is InvalidArgument. A fault of the kernel is
// Internal, and names the kernel, the line and instruction, the block and thread, and the address.
// Of several faulty blocks, the first is reported.
absl::Status Launch(const Function& function, const LaunchShape& shape, void** parameters,
                    GlobalMemory& memory, Counters* counters = nullptr);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_EMULATOR_H_
