// How attention is cut up for the registers and the first cache.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_
#define MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_

#include <algorithm>

#include "backends/cpu/abi.h"
#include "backends/cpu/codegen/description.h"

namespace modelc::cpu {

struct AttentionTiling {
  AttentionTiling(const Description& cpu, int64_t key_width, int64_t value_width)
      : queries(std::max(2 * cpu.LoopLanes(sizeof(float)), 16)) {
    const int vectors = queries / cpu.LoopLanes(sizeof(float));
    rows = std::min((cpu.vector_registers - 1) / vectors - 1, 12);
    const int64_t floats_in_l1 = cpu.l1_bytes * 3 / 4 / sizeof(float);
    keys = std::clamp<int64_t>(floats_in_l1 / (value_width + queries), 4 * rows, 128);
    fits = (key_width + value_width + keys + rows) * queries * int64_t{sizeof(float)} <=
           kMaxScratchBytes;
  }

  int queries;  // Of a work item. They are the lanes of a register tile.
  int rows;     // Of a register tile.
  int keys;     // About how many make a block.
  bool fits;    // The stack.
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_
