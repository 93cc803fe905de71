#include "compiler/indexing/scatter_runs.h"

#include "dialects/graph/layout.h"

namespace modelc {

ScatterRuns::ScatterRuns(graph::ScatterOp scatter)
    : indexed(scatter.getIndexed()),
      indexed_sizes(graph::Pick(graph::SizesOf(scatter.getResult(0)), indexed)),
      places(graph::Product(indexed_sizes)) {
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const graph::Shape order = graph::IterationOrder(type);
  for (int64_t dim : order) {
    const bool varies = llvm::any_of(scatter.getIndices(),
                                     [&](mlir::Value index) { return VariesAlong(index, dim); });
    LoopRun& run = !KeepsApart(scatter, dim, order) ? serial : varies ? batch : columns;
    run.Append(dim, graph::SizesOf(type));
    row_width = &run == &columns ? graph::SizesOf(type)[dim] : 1;
  }
  for (int64_t dim : graph::Pick(scatter.getWindow(), indexed))
    has_sliding_windows |= llvm::is_contained(order, dim);
}

}  // namespace modelc
