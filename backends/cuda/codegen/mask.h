// Finds in an attention's score a mask that hides every key after some point, as a causal one does.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_MASK_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_MASK_H_

#include <optional>

#include "dialects/graph/ops.h"

namespace modelc::cuda {

// Where per_key · key > per_query · query + offset, the score is `score`.
struct TrailingMask {
  static std::optional<TrailingMask> Of(graph::AttentionOp attention);

  int64_t per_key, per_query, offset;  // The first is positive, and the second not negative.
  double score;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_MASK_H_
