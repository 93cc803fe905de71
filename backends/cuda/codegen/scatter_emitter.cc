// Emits a scatter without atomics, so that its result is the same on every run.
//
// Threads lie along the dimensions where no two updates can meet, and walk the others in order. If
// that gives too few threads, several walk the same updates, and each applies only those whose
// place it owns.

#include "backends/cuda/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {

void EmitScatter(Kernel& kernel) {
  constexpr int64_t kUpdatesEach =
      32;  // With fewer, reading the indices would be most of the work.
  auto scatter = mlir::cast<graph::ScatterOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const graph::Shape order = graph::IterationOrder(type);
  LoopRun parallel, serial;
  for (int64_t dim : order) {
    LoopRun& run = KeepsApart(scatter, dim, order) ? parallel : serial;
    run.dims.push_back(dim);
    run.size *= type.getDimSize(dim);
  }
  const graph::Shape places =
      graph::Pick(graph::ShapeOf(scatter.getResult(0)), scatter.getIndexed());
  const int64_t owners =
      std::max<int64_t>(std::min({kernel.gpu().WantedThreads() / parallel.size,
                                  serial.size / kUpdatesEach, graph::Product(places)}),
                        1);

  Function& function = kernel.AddFunction(llvm::divideCeil(owners * parallel.size, kBlockThreads));
  IndexEmitter& indices = function.indices();
  PointerElements elements(indices, function.memory(), 1);
  Point point(type.getRank());
  function.IfBelow(
      function.block() * kBlockThreads + function.thread(), owners * parallel.size,
      [&](const Index& thread) {
        PlaceRun(parallel, thread % parallel.size, type.getShape(), point);
        indices.For(serial.size, [&](const Index& position) {
          PlaceRun(serial, position, type.getShape(), point);
          const auto [place, fits] = elements.PlaceUpdate(scatter, point);
          const Index owner = Linearize(graph::Pick(place, scatter.getIndexed()), places) % owners;
          function.builder().When(
              fits & Equal(indices.EmitNarrow(owner - thread / parallel.size), 0), [&] {
                const Index offset = OffsetOf({scatter.getResult(0), place});
                const llvm::ArrayRef<Pointer> results = function.memory().results;
                const Vals old = llvm::map_to_vector<2>(
                    results, [&](Pointer memory) { return indices.Load(memory, offset); });
                const Vals updates = PointerElements(indices, function.memory(), 1)
                                         .EvaluateAll(scatter.getUpdates(), point, 1);
                for (auto [memory, fresh] :
                     llvm::zip(results, EmitCombiner(scatter.getCombiner(), old, updates)))
                  indices.Store(memory, offset, fresh);
              });
        });
      });
}

}  // namespace modelc::cuda
