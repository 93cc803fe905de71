// Checks the rules for the registers that wgmma uses: its sums, and its `a` if that is in
// registers.
//
// Nothing may touch the sums, or write `a`, until the product has been waited for. Any other access
// to them needs a wgmma.fence before the next product. Compilers copy such registers freely, and
// leave it to the assembler to merge the copies, so a mov only gives a register a second name.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_PRODUCT_REGISTERS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_PRODUCT_REGISTERS_H_

#include <cstddef>

#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

// Puts the check before the handler of each instruction that touches such a register, so that no
// other pays for it. Registers must not have been assigned yet.
void WatchProductRegisters(size_t register_count, Program& program);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_PRODUCT_REGISTERS_H_
