// Gives PTX's virtual registers their rows.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_REGISTER_ASSIGNMENT_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_REGISTER_ASSIGNMENT_H_

#include <cstdint>
#include <vector>

#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

// Compilers write a new register for every value, and a warp's would not fit the host's first
// cache. So values that do not live across a label share rows.
void AssignRegisters(const std::vector<uint8_t>& register_bits, Program& program);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_REGISTER_ASSIGNMENT_H_
