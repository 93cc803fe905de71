// Lays out variables, and gives their addresses.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_SYMBOLS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_SYMBOLS_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/cuda/emulator/program.h"
#include "backends/cuda/emulator/syntax.h"

namespace modelc::cuda::emulator {

struct Symbol {
  Space space;
  uint64_t address;  // Within that space.
};

using Symbols = std::unordered_map<std::string_view, Symbol>;

// Places and initialises the .global and .const variables of a module and of its kernels.
absl::StatusOr<std::shared_ptr<Allocation>> LayOutData(const ModuleSyntax& module,
                                                       Symbols& symbols);

// Places a kernel's parameters, its local variables, and the shared variables that it uses.
absl::Status LayOutKernel(const ModuleSyntax& module, const KernelSyntax& kernel, Symbols& symbols,
                          Program& program);

// What to add to an address in `space` to make it generic.
uint64_t WindowOf(Space space);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_SYMBOLS_H_
