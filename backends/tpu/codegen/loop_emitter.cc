// Emits loop, reduction and transpose fusions. They differ only in where a vector's axes lie.

#include "backends/tpu/codegen/elements.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::tpu {
namespace {

using graph::Shape;

// A longer sum down columns gets a vector's rows, so that a block need not hold as many of them.
constexpr int64_t kShortColumn = 64;

Spread SpreadOf(Kernel& kernel, const LoopNest& nest, graph::ShapeRef order,
                graph::ShapeRef sizes) {
  int64_t longest_sum = 0;
  for (graph::ReduceOp reduce : kernel.body().getOps<graph::ReduceOp>()) {
    longest_sum = std::max<int64_t>(longest_sum, ElementCost(reduce));
  }
  const int most_rows = kernel.limits().most_rows;
  Spread spread;
  if (nest.vectorized) spread.lane_axis = Spread::LaneAxis(order, sizes);
  Shape candidates(order);
  if (longest_sum > 0) llvm::erase(candidates, spread.lane_axis);
  if (nest.transposed_run && longest_sum == 0 && spread.lane_axis == order.back()) {
    const int64_t across = nest.runs[*nest.transposed_run].dims.back();
    if (sizes[across] >= kSublanes) candidates = {across};
  }
  if (!kernel.limits().has_room ||
      (nest.vectorized && nest.accumulates && longest_sum > kShortColumn))
    candidates.clear();
  spread.ChooseRows(candidates, sizes, kSublanes, most_rows);
  if (spread.row_axis != graph::kNoDim) return spread;

  Spread sums{.lane_axis = spread.lane_axis == graph::kNoDim ? 0 : graph::kNoDim};
  sums.ChooseRows(0, longest_sum, kSublanes, most_rows);
  spread.rows = sums.rows;
  return spread;
}

}  // namespace

void EmitLoops(Kernel& kernel) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(kernel.body()));
  const LoopNest nest = LoopNest::Of(kernel.body());
  const Shape order = graph::IterationOrder(domain);
  Grid grid(domain.getShape(), order, SpreadOf(kernel, nest, order, domain.getShape()));
  if (kernel.limits().has_room) {
    // A reduction is computed once for all that use it, and DMA reads whole rows of lanes.
    for (const LoopRun& run :
         llvm::drop_begin(nest.runs, nest.parallel_runs.value_or(nest.runs.size()))) {
      for (int64_t dim : run.dims) grid.blocks[dim] = grid.BlockFor(dim, INT64_MAX);
    }
    if (nest.transposed_run) {
      const int64_t across = nest.runs[*nest.transposed_run].dims.back();
      grid.blocks[across] = std::max(grid.blocks[across], grid.BlockFor(across, kLanes));
    }
  }
  kernel.SizeBlocks(grid, Shape(llvm::reverse(order)), order);

  Pipeline pipeline(kernel, grid);
  Elements elements(kernel, pipeline);
  Point point(domain.getRank());
  pipeline.Run([&](PointRef origin) {
    kernel.indices().ForEachVector(grid, origin, order, point, [&] { elements.Finish(point); });
  });
}

}  // namespace modelc::tpu
