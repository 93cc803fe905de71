// The schedules of attention and its gradient: what one block takes on, and with which threads.
//
// A block *owns* some lines, which are queries or keys, and keeps their sums in its registers. It
// takes them past the lines of the other side, a *step* at a time.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_TILING_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_TILING_H_

#include "backends/cuda/codegen/boxes.h"
#include "backends/cuda/codegen/units.h"
#include "compiler/indexing/attention.h"

namespace modelc::cuda {

struct AttentionTiling {
  int64_t depth = 0, columns = 0;  // The padded widths of the keys and the values.
  Units units = Units::kThreads;
  int64_t lines = 0;  // That a block owns.
  int64_t step = 0;
  // Shared memory holds this many steps. With two, the next is on its way while one is in use.
  int64_t stages = 1;
  bool uses_tma = false;  // To load the steps.
  int threads = kBlockThreads;
  // How many blocks are to share a multiprocessor, which limits the registers of each.
  int resident_blocks = 1;
};

// Blocks own queries.
struct AttentionSchedule {
  AttentionTiling tiling;
  // With few queries, this many blocks share out their keys, and a second function joins the parts.
  Size splits = 1;
};

// Each pass is a function of its own, which computes the scores again. No two blocks then add to
// the same sum, so there is no need for atomics.
struct AttentionGradientSchedule {
  struct Pass {
    bool owns_keys = false;
    graph::Shape results;  // The numbers of those that it computes.
    AttentionTiling tiling;
  };

  llvm::SmallVector<Pass, 3> passes;
};

// One of the op's matrices, if TMA can describe it.
std::optional<StridedMatrices> StridedMatricesOf(const Attention& attention, mlir::Value matrix);

// Whether any schedule fits the GPU.
bool AttentionFits(DType dtype, int64_t key_width, int64_t value_width, bool has_gradient,
                   const Description& gpu);

AttentionSchedule ChooseAttentionSchedule(const Attention& attention, const Settings& settings,
                                          Chooser& chooser);
AttentionGradientSchedule ChooseAttentionGradientSchedule(const Attention& attention,
                                                          const Settings& settings,
                                                          Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_TILING_H_
