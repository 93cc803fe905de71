// Instructions as the core executes them, each with its unit and its cost there.
//
// An instruction on a group of registers streams through its unit, one register after another. The
// costs here are the architecture's own, the same on every chip: docs/targets.md lists them.

#ifndef MODELC_BACKENDS_TPU_DEVICE_DECODE_H_
#define MODELC_BACKENDS_TPU_DEVICE_DECODE_H_

#include <array>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/tpu/device/alu.h"
#include "backends/tpu/device/recorder.h"

namespace modelc::tpu {

struct Decoded {
  Opcode opcode;
  Unit unit = kScalarUnit;
  uint8_t element_bytes = 0;
  bool has_result = false;
  // Whether it only computes values that cannot change the cycles of a kernel steered by scalars.
  bool is_skippable = false;
  uint32_t result = 0;
  std::array<uint32_t, 5> operands{};  // The first, again and again, where there are fewer.
  double occupancy = 0;                // Cycles until the unit is free again.
  double latency = 0;                  // Cycles until the next instruction can start on the result.
  int64_t low = 0, high = 0;           // The elements that its dimensions reach, from its offset.
  AluFunction function = nullptr;
  const Instruction* instruction = nullptr;
};

struct DecodedRoutine {
  const Routine* routine;
  int cores;
  std::vector<Decoded> code;
  std::vector<bool> steering_buffers;
  int64_t vmem_bytes = 0;
  int64_t most_streamed_rows = 0;
};

// Verifies the routine, which must outlive the result.
absl::StatusOr<DecodedRoutine> Decode(const Routine& routine, const Chip& chip);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_DECODE_H_
