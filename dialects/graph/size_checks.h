// Makes a run check what the verifier cannot know of open sizes.
//
// An op is valid only if its sizes are not negative, its slice lies within its input, and so on.
// With fixed sizes the verifier decides that. With open ones it rejects only what is never true,
// and kernels rely on the checks that are added here.

#ifndef MODELC_DIALECTS_GRAPH_SIZE_CHECKS_H_
#define MODELC_DIALECTS_GRAPH_SIZE_CHECKS_H_

#include "dialects/graph/ops.h"

namespace modelc::graph {

// Adds a graph.require before each op that needs one, also within loops and branches, and removes
// those that an earlier one repeats.
void AddSizeChecks(mlir::Block& block);

}  // namespace modelc::graph

#endif  // MODELC_DIALECTS_GRAPH_SIZE_CHECKS_H_
