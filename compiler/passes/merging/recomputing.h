// Lets the readers of a stored tensor compute it for themselves, where that is faster than storing
// it.
//
// graph-fuse has weighed that already, but could not know what else a reader would load. A reader
// that loads the tensor's own inputs anyway gets it for nothing but arithmetic, which hides behind
// memory. And where the target has prologues, a contraction can compute an operand as it loads it.

#ifndef MODELC_COMPILER_PASSES_MERGING_RECOMPUTING_H_
#define MODELC_COMPILER_PASSES_MERGING_RECOMPUTING_H_

#include "compiler/target.h"

namespace modelc::merging {

// Does so for the results of every fusion of the block for which it pays.
void RecomputeInReaders(mlir::Block& block, const Costs& costs);

}  // namespace modelc::merging

#endif  // MODELC_COMPILER_PASSES_MERGING_RECOMPUTING_H_
