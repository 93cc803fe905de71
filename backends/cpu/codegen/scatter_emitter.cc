// Emits a scatter. Its results hold its inputs already, so it touches only what it updates.
//
// Two updates that differ along some dimension can meet at one place only if an index tells them
// to. Threads and lanes are spread along dimensions where none can, so the order at each place is
// fixed.

#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

using graph::Shape;

void EmitUpdate(Kernel& kernel, graph::ScatterOp scatter, ElementEmitter& elements,
                PointRef point) {
  IndexEmitter& indices = kernel.indices();
  const auto [place, fits] = elements.PlaceUpdate(scatter, point);

  // A lane that does not fit writes back what it read, at a place that no other lane has.
  const Index offset = OffsetOf({scatter.getResult(0), place});
  kernel.builder().When(Any(fits), [&] {
    const Vals old = llvm::map_to_vector<2>(
        kernel.results(), [&](Pointer memory) { return indices.Load(memory, offset); });
    Vals arguments = old;
    for (mlir::Value update : scatter.getUpdates())
      arguments.push_back(elements.Evaluate(update, point));
    for (auto [memory, before, after] :
         llvm::zip(kernel.results(), old, EmitScalarRegion(scatter.getCombiner(), arguments))) {
      indices.Store(memory, offset, fits.lanes() > 1 ? Select(fits, after, before) : after);
    }
  });
}

}  // namespace

void EmitScatter(Kernel& kernel) {
  auto scatter = mlir::cast<graph::ScatterOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const Shape order = graph::IterationOrder(type);
  LoopRun parallel, serial, vector;
  for (int64_t dim : order) {
    LoopRun& run = dim == order.back()               ? vector
                   : KeepsApart(scatter, dim, order) ? parallel
                                                     : serial;
    run.dims.push_back(dim);
    run.size *= type.getDimSize(dim);
  }
  const int lanes =
      !order.empty() && KeepsApart(scatter, order.back(), order.back()) ? kernel.lanes() : 1;

  IndexEmitter& indices = kernel.indices();
  Elements elements = kernel.NewElementEmitter();
  Point point(type.getRank());
  kernel.ForEachItem(parallel.size, TotalCost(kernel.body()), [&](PointRef item) {
    PlaceRun(parallel, item[0], type.getShape(), point);
    indices.For(serial.size, [&](const Index& position) {
      PlaceRun(serial, position, type.getShape(), point);
      indices.ForVectors(vector.size, lanes, [&](const Index& columns) {
        PlaceRun(vector, columns, type.getShape(), point);
        EmitUpdate(kernel, scatter, elements, point);
      });
    });
  });
}

}  // namespace modelc::cpu
