// Finds the masks of attention, and works out which range of the keys each query sees.
//
// The range is two reductions over the mask, which run once for all the heads and layers that share
// it. So any mask lets the kernels skip blocks: causal, windowed, padded, or known only at run
// time.

#ifndef MODELC_COMPILER_PASSES_ATTENTION_MASKS_H_
#define MODELC_COMPILER_PASSES_ATTENTION_MASKS_H_

#include <vector>

#include "compiler/passes/attention/uses_match.h"

namespace modelc::attention {

struct Visibility {
  std::array<Access, 2> range;  // The first visible key of each query, and the end of them.
  double hidden_score;
};

class MaskFinder {
 public:
  explicit MaskFinder(BlockOrder& order) : order_(order) {}

  // Gives nothing if no mask is found, or if there are too few keys for a range to pay.
  std::optional<Visibility> Find(const ForwardMatch& forward, const UsesMatch& uses);

 private:
  // A range that has been built, and a description of what it was built from.
  struct Built {
    llvm::SmallVector<mlir::Value> sources;
    Sizes signature;
    graph::Builder::Values range;
  };

  BlockOrder& order_;
  std::vector<Built> built_;
};

// Whether an inner value is zero wherever the share is, if all else is finite.
bool VanishesWithShare(mlir::Value value, const ForwardMatch& forward, const UsesMatch& uses);

}  // namespace modelc::attention

#endif  // MODELC_COMPILER_PASSES_ATTENTION_MASKS_H_
