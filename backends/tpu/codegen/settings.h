// What the choice of a schedule depends on, besides the kernel.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_SETTINGS_H_
#define MODELC_BACKENDS_TPU_CODEGEN_SETTINGS_H_

#include <cstdint>

#include "backends/tpu/chip.h"

namespace modelc::tpu {

struct Settings {
  Chip chip;
  bool rounds_to_bf16;  // The operands of f32 contractions.
  bool double_buffers;  // If not, no schedule does.
};

// What the best schedule has to keep within. They are tightened until its kernel fits VMEM.
struct Limits {
  double scale = 1;  // Of the blocks that would be best if there were room.
  int most_rows;     // Of a vector.
  // If not, blocks may be thin: no axis has a vector's rows, and none is kept whole.
  bool has_room = true;
  int64_t window_bytes = INT64_MAX;  // As in a Schedule.
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_SETTINGS_H_
