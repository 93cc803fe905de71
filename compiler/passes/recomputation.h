// Chooses the fusions that a block computes twice, so that it needs less memory.
//
// A tensor that waits across a time when too much is alive can be dropped, and made again by a
// clone of its fusion just before its next reader. The clone's own inputs are at hand then, or are
// kept until then, or get clones too. Tensors are taken in order of the bytes that this frees for
// its cost, until the peak is below a limit. The lowest limit that can be met is found by
// bisection, so nothing is computed twice unless it helps to meet that.

#ifndef MODELC_COMPILER_PASSES_RECOMPUTATION_H_
#define MODELC_COMPILER_PASSES_RECOMPUTATION_H_

#include "compiler/passes/lifetimes.h"
#include "compiler/target.h"

namespace modelc {

struct RecomputationGoal {
  int64_t peak = 0;  // In bytes. Going below this is of no use.
  // The clones together may add this share to the block's time.
  double share_of_time = INFINITY;
  // The share of the peak that a clone frees must be this many times the share of time that it
  // adds.
  double least_return = 0;
};

// Gives `lifetimes` with the clones that come closest to the goal, if any lower its peak.
std::optional<Lifetimes> ChooseClones(const Lifetimes& lifetimes, const RecomputationGoal& goal,
                                      const Costs& costs);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_RECOMPUTATION_H_
