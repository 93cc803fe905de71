// Decides which ops share a kernel.
//
// Ops are visited from last to first, so each knows exactly which kernels would read it and at
// which points. It either joins all of them, or is stored and becomes the root of a new one. In
//
//   e = exp(x - max(x));  e / sum(e)
//
// the division is a root, and loops over (row, j). sum is read at (row), once for each row, so it
// joins. e is read at (row, j) and, by sum, at (row, k): computing it twice is cheaper than a trip
// through memory, so it joins too, and so does max.
//
// A value has the same bits wherever it is read, because programs compare values with their own
// maxima and sorts. So a sum joins a reader only if that computes each of its elements just once.

#ifndef MODELC_COMPILER_PASSES_FUSION_GROUPS_H_
#define MODELC_COMPILER_PASSES_FUSION_GROUPS_H_

#include <string>
#include <vector>

#include "compiler/target.h"

namespace modelc {

struct FusionGroup {
  mlir::Operation* root() const { return ops.front(); }

  // From last to first. An op may be in several groups.
  llvm::SmallVector<mlir::Operation*> ops;
  // The root's results, and then others that are stored along with them.
  llvm::SmallVector<mlir::Value, 1> results;
  // Why the root did not join its readers.
  std::string refusal;
};

// Constants in memory, views of stored tensors and ops that are not primitives join no group.
std::vector<FusionGroup> FindFusionGroups(mlir::Block& block, const Costs& costs);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_FUSION_GROUPS_H_
