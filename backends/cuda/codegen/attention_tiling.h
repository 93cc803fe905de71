// The schedule of attention: what one block takes on, and with which threads.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_TILING_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_TILING_H_

#include "backends/cuda/codegen/units.h"

namespace modelc::cuda {

struct AttentionTiling {
  // The keys of a step, and the fewest queries of a block. TileProduct takes only multiples of it.
  static constexpr int64_t kSide = 64;
  // Shared memory holds the keys and values of this many steps: one in use, and one on its way.
  static constexpr int64_t kStages = 2;

  // The one that takes the least shared memory.
  static AttentionTiling Smallest(DType dtype, int64_t key_width, int64_t value_width);

  int64_t SharedBytes() const;

  DType dtype;
  int64_t depth, columns;   // The padded widths of the keys and the values.
  int64_t queries = kSide;  // Of a block.
  int64_t keys = kSide;     // Of a step.
  Units units = Units::kThreads;
  int threads = kBlockThreads;
  // How many blocks are to share a multiprocessor, which limits the registers of each.
  int resident_blocks = 1;
};

AttentionTiling ChooseAttentionTiling(graph::AttentionOp op, const Settings& settings,
                                      Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_TILING_H_
