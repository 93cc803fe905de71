// The schedule of attention: how it is cut up for the registers and the first cache.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_
#define MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_

#include "backends/cpu/codegen/description.h"
#include "compiler/chooser.h"

namespace modelc::cpu {

struct AttentionTiling {
  int queries = 0;  // Of a work item. They are the lanes of a register tile, in whole vectors.
  int rows = 0;     // Of a register tile.
  int keys = 0;     // About how many make a block.
};

// The most queries that a work item may have, which is also the best number.
int MostAttentionQueries(const Description& cpu);

// Whether the arrays of a work item fit the stack, with the best tiling.
bool AttentionFitsStack(int64_t key_width, int64_t value_width, const Description& cpu);

AttentionTiling ChooseAttentionTiling(graph::AttentionOp op, const Description& cpu,
                                      Chooser& chooser);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_
