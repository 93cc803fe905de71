// The Target for TPUs.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_TPU_TARGET_H_
#define MODELC_BACKENDS_TPU_CODEGEN_TPU_TARGET_H_

#include <memory>

#include "backends/tpu/codegen/chip_file.h"
#include "compiler/target.h"

namespace modelc::tpu {

// Takes the chip in place of `options.arch`.
absl::StatusOr<std::unique_ptr<Target>> CreateTarget(ChipFile chip, const TargetOptions& options);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_TPU_TARGET_H_
