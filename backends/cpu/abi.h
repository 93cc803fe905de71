// The CPU kernel ABI. Stored artifacts rely on it, so it never changes.
//
// The code section is a position-independent x86-64 or AArch64 ELF image with no imports and no
// relocations. A kernel's `entry` is its address in that image.

#ifndef MODELC_BACKENDS_CPU_ABI_H_
#define MODELC_BACKENDS_CPU_ABI_H_

#include <cstdint>

namespace modelc::cpu {

inline constexpr char kTargetName[] = "cpu";

// Computes work items [begin, end). `buffers` holds the inputs, then the outputs, each aligned to
// its elements. Results do not depend on how the items are split between calls. A kernel keeps no
// state, calls nothing, and expects the default floating-point environment.
using KernelFunction = void (*)(char* const* buffers, int64_t begin, int64_t end, uint32_t* status);

// The most stack that a kernel uses for scratch arrays.
inline constexpr int64_t kMaxScratchBytes = 64 << 10;

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_ABI_H_
