// Emits a scatter. Its results hold its inputs already, so it touches only what it updates.
//
// Cores and a vector's axes lie along dimensions where no two updates can meet. The others are
// walked innermost, in order, so that the part of the result which they share stays in VMEM.

#include "backends/tpu/codegen/elements.h"
#include "compiler/codegen/arithmetic.h"

namespace modelc::tpu {

void EmitScatter(Kernel& kernel) {
  auto scatter = mlir::cast<graph::ScatterOp>(kernel.root());
  const Grid& grid = kernel.schedule().grid;
  Pipeline pipeline(kernel, grid);
  Elements elements(kernel, pipeline);
  Point point(grid.sizes.size());
  pipeline.Run([&](PointRef origin) {
    kernel.indices().ForEachVector(grid, origin, grid.order, point, [&] {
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
