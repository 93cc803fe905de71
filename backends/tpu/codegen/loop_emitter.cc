// Emits loop, reduction and transpose fusions. They differ only in where a vector's axes lie.

#include "backends/tpu/codegen/elements.h"

namespace modelc::tpu {

void EmitLoops(Kernel& kernel) {
  const Grid& grid = kernel.schedule().grid;
  Pipeline pipeline(kernel, grid);
  Elements elements(kernel, pipeline);
  Point point(grid.sizes.size());
  pipeline.Run([&](PointRef origin) {
    kernel.indices().ForEachVector(grid, origin, grid.order, point,
                                   [&] { elements.Finish(point); });
  });
}

}  // namespace modelc::tpu
