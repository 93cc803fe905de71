// Emits a scatter. Its results hold its inputs already, so it touches only what it updates.
//
// Cores and a vector's axes lie along dimensions where no two updates can meet. The others are
// walked innermost, in order, so that the part of the result which they share stays in VMEM.

#include "backends/tpu/codegen/elements.h"
#include "compiler/codegen/arithmetic.h"
#include "dialects/graph/layout.h"

namespace modelc::tpu {

void EmitScatter(Kernel& kernel) {
  using graph::Shape;
  auto scatter = mlir::cast<graph::ScatterOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const Shape stored = graph::IterationOrder(type);
  auto those = [&](auto predicate) { return llvm::filter_to_vector<6>(stored, predicate); };

  Spread spread;
  spread.lane_axis = Spread::LaneAxis(
      those([&](int64_t dim) { return KeepsApart(scatter, dim, dim); }), type.getShape());
  if (spread.lane_axis != graph::kNoDim && kernel.limits().has_room) {
    const Shape beside = those([&](int64_t dim) {
      const Shape both = {dim, spread.lane_axis};
      return KeepsApart(scatter, dim, both) && KeepsApart(scatter, spread.lane_axis, both);
    });
    spread.ChooseRows(beside, type.getShape(), kSublanes, kernel.limits().most_rows);
  }
  const Shape apart = those([&](int64_t dim) { return KeepsApart(scatter, dim, stored); });
  const Shape order =
      graph::Join(apart, those([&](int64_t dim) { return !llvm::is_contained(apart, dim); }));
  Grid grid(type.getShape(), order, spread);
  kernel.SizeBlocks(grid, Shape(llvm::reverse(order)), apart);

  Pipeline pipeline(kernel, grid);
  Elements elements(kernel, pipeline);
  Point point(type.getRank());
  pipeline.Run([&](PointRef origin) {
    kernel.indices().ForEachVector(grid, origin, order, point, [&] {
      const auto [place, fits] = elements.PlaceUpdate(scatter, point);
      const Vals updates = elements.EvaluateAll(scatter.getUpdates(), point, 1);
      const std::optional<Val> inside = kernel.indices().Inside(grid, point);
      elements.memory().Update(
          place, inside ? fits & *inside : fits, VectorsIn(grid),
          [&](const Vals& old) { return EmitCombiner(scatter.getCombiner(), old, updates); });
    });
  });
}

}  // namespace modelc::tpu
