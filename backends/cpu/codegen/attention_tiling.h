// The schedule of attention: how it is cut up for the registers and the first cache.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_
#define MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_

#include "backends/cpu/codegen/description.h"
#include "compiler/chooser.h"
#include "compiler/indexing/attention.h"

namespace modelc::cpu {

struct AttentionTiling {
  int queries = 0;  // Of a work item. They are the lanes of a register tile, in whole vectors.
  int rows = 0;     // Of a register tile.
  int keys = 0;     // Of a block. The last may have fewer.
  // Whether the blocks are summed in groups, which takes a second array for each running sum.
  bool sums_groups = false;
};

struct AttentionGradientTiling : AttentionTiling {
  // Whether each member of the batch is one work item, which computes all the gradients.
  bool in_one_pass = false;
};

// The most queries that a work item may have, which is also the best number.
int MostAttentionQueries(const Description& cpu);

// Whether the arrays of a work item fit the stack, with a good tiling.
bool AttentionFitsStack(int64_t key_width, int64_t value_width, bool has_gradient,
                        const Description& cpu);

// The extras that lie along the keys, as a bias does. A block reads them that way, and transposes
// each into an array.
llvm::SmallVector<mlir::Value> StagedExtras(const Attention& attention);

// The values that the gradient's region yields, each once. Each takes an array.
llvm::SmallVector<mlir::Value> DistinctTerms(graph::AttentionGradientOp op);

AttentionTiling ChooseAttentionTiling(const Attention& attention, const Description& cpu,
                                      Chooser& chooser);
AttentionGradientTiling ChooseAttentionGradientTiling(const Attention& attention,
                                                      const Description& cpu, Chooser& chooser);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_ATTENTION_TILING_H_
