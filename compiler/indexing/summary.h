// Summaries: the reductions in a contraction's epilogue, such as the statistics of batch norm.
//
// A summary has one result for each column of the contraction, and combines one element for each
// row. Its inputs have their elements at the same places as the fusion's domain.

#ifndef MODELC_COMPILER_INDEXING_SUMMARY_H_
#define MODELC_COMPILER_INDEXING_SUMMARY_H_

#include "compiler/indexing/contraction.h"

namespace modelc {

// Marks a reduce that graph-arrange-reductions has left whole, in the hope that it becomes one.
inline constexpr llvm::StringLiteral kSummaryAttribute = "graph.summary";

// The point of the summary's inputs at a point of the contraction's result, in the same fusion.
Point SummedPoint(graph::ReduceOp summary, mlir::Value product, PointRef point);

// The point of a reduce's results that a point of its inputs goes to.
Point KeptPoint(graph::ReduceOp reduce, PointRef point);

// Whether a reduce in the body of a contraction fusion is fit to be a summary.
bool SumsEachColumn(graph::ReduceOp reduce, const Contraction& contraction);

// Whether the reduce combines the rows of a contraction, by way of ops that are one to one.
bool FollowsContraction(graph::ReduceOp reduce);

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_SUMMARY_H_
