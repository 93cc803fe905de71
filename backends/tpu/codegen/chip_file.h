// Reads chips from text protos: the built-in ones, and users' own.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_CHIP_FILE_H_
#define MODELC_BACKENDS_TPU_CODEGEN_CHIP_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "backends/tpu/chip.h"

namespace modelc::tpu {

struct ChipFile {
  // `arch` is a built-in chip's name or a path. Errors name the file.
  static absl::StatusOr<ChipFile> Of(const std::string& arch);

  std::string text;
  Chip chip;
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_CHIP_FILE_H_
