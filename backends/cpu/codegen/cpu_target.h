// The Target for x86-64 processors.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_CPU_TARGET_H_
#define MODELC_BACKENDS_CPU_CODEGEN_CPU_TARGET_H_

#include <memory>

#include "backends/cpu/abi.h"
#include "backends/cpu/codegen/description.h"
#include "compiler/target.h"

namespace modelc::cpu {

std::unique_ptr<Target> CreateTarget(Description cpu, bool fusion = true);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_CPU_TARGET_H_
