// Emits a scatter. Its results hold its inputs already, so it touches only what it updates.
//
// Two updates that differ along some dimension can meet at one place only if an index tells them
// to. Threads and lanes are spread along dimensions where none can, so the order at each place is
// fixed.

#include "backends/cpu/codegen/kernel.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {

void Emit(Kernel& kernel, const ScatterSchedule& schedule) {
  auto scatter = mlir::cast<graph::ScatterOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const graph::Shape order = graph::IterationOrder(type);
  LoopRun parallel, serial, vector;
  for (int64_t dim : order) {
    LoopRun& run = dim == order.back()               ? vector
                   : KeepsApart(scatter, dim, order) ? parallel
                                                     : serial;
    run.Append(dim, type.getShape());
  }

  IndexEmitter& indices = kernel.indices();
  Elements elements = kernel.NewElementEmitter();
  Point point(type.getRank());
  kernel.ForEachItem(parallel.size, TotalCost(kernel.body()), [&](PointRef item) {
    PlaceRun(parallel, item[0], type.getShape(), point);
    indices.For(serial.size, [&](const Index& position) {
      PlaceRun(serial, position, type.getShape(), point);
      indices.ForVectors(vector.size, schedule.lanes, [&](const Index& columns) {
        PlaceRun(vector, columns, type.getShape(), point);
        const ElementEmitter::Update update = elements.PlaceUpdate(scatter, point);
        kernel.builder().When(Any(update.fits), [&] { elements.Apply(scatter, point, update); });
      });
    });
  });
}

}  // namespace modelc::cpu
