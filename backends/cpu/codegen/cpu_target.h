// The Target for x86-64 and AArch64 processors.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_CPU_TARGET_H_
#define MODELC_BACKENDS_CPU_CODEGEN_CPU_TARGET_H_

#include <memory>

#include "backends/cpu/abi.h"
#include "backends/cpu/codegen/description.h"
#include "compiler/target.h"

namespace modelc::cpu {

// The precision is f32 or bf16.
std::unique_ptr<Target> CreateTarget(Description cpu, const TargetOptions& options = {});

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_CPU_TARGET_H_
