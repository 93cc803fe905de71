// Sorts the dimensions of a scatter's updates by whether two updates can meet along them.
//
// In `table.at[b, ids[b, i], :].add(updates[b, i, :])`, b is the batch, i is serial, and the last
// dimension has the columns. The updates that differ only in their column are a *row*, and all of a
// row go to the same *place*.

#ifndef MODELC_COMPILER_INDEXING_SCATTER_RUNS_H_
#define MODELC_COMPILER_INDEXING_SCATTER_RUNS_H_

#include "compiler/indexing/loop_nest.h"

namespace modelc {

// On a scatter that adds floats: its kernel must keep long sums accurate, by counting their terms.
inline constexpr llvm::StringLiteral kCountsTermsAttribute = "graph.counts_terms";

struct ScatterRuns {
  explicit ScatterRuns(graph::ScatterOp scatter);

  // The number of a point's place, from 0 to places - 1.
  Index PlaceOf(PointRef in_result) const {
    return Linearize(graph::Pick(in_result, indexed), indexed_sizes);
  }

  // No two updates meet along these. The indices differ along the batch, but not along the columns.
  LoopRun batch, columns;
  LoopRun serial;
  // The size of the updates' innermost dimension if that has columns, and otherwise 1.
  Size row_width = 1;
  // Whether a window of several elements starts at an index.
  bool has_sliding_windows = false;

  graph::Shape indexed;
  Sizes indexed_sizes;  // Of the result.
  Size places;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_SCATTER_RUNS_H_
