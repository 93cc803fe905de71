// Decides how loops should walk the domain of a fusion, from what its ops read.

#ifndef MODELC_COMPILER_INDEXING_LOOP_NEST_H_
#define MODELC_COMPILER_INDEXING_LOOP_NEST_H_

#include <optional>

#include "compiler/indexing/access.h"

namespace modelc {

// Neighbouring dimensions that one loop walks, from major to minor.
struct LoopRun {
  // `shape` has the size of every dimension.
  static LoopRun Over(graph::ShapeRef dims, SizesRef shape);
  // Over the lines that lie along `dim`, in the order of the type's layout.
  static LoopRun Across(mlir::RankedTensorType type, int64_t dim);
  void Append(int64_t dim, SizesRef shape) {
    dims.push_back(dim);
    size *= shape[dim];
  }

  graph::Shape dims;
  Size size = 1;
};

// Joins the dimensions of `order` wherever `may_join(major, minor)`. Gives at least one run.
llvm::SmallVector<LoopRun> JoinDims(graph::ShapeRef order, SizesRef shape,
                                    llvm::function_ref<bool(int64_t, int64_t)> may_join);

// Sets the run's coordinates in `point`, given the position along it.
void PlaceRun(const LoopRun& run, const Index& position, SizesRef shape, Point& point);

// Whether what it combines lies in rows in memory, which are long enough to fill vectors.
bool ReducesRows(graph::ReduceOp reduce);

struct LoopNest {
  static LoopNest Of(mlir::Block& body);

  // From outermost to innermost.
  llvm::SmallVector<LoopRun> runs;
  // If a reduction's result is used many times, as in softmax: only this many outer runs may be
  // split between threads, so that it is computed once.
  std::optional<size_t> parallel_runs;
  // Whether vectors lie along the innermost run. If not, they lie along the rows that it reduces.
  bool vectorized = true;
  // Whether vectors of results are accumulated, which takes more of them to hide the latency.
  bool accumulates = false;
  // A run along which an argument is consecutive in memory, although it is not the innermost.
  std::optional<size_t> transposed_run;
};

// The fusion kind that suits a body.
graph::FusionKind Classify(mlir::Block& body);

// A rough count of the simple operations that one element of `op` takes by itself.
double ElementCost(mlir::Operation* op);

// The same for a whole fusion, without its contraction.
double TotalCost(mlir::Block& body);

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_LOOP_NEST_H_
