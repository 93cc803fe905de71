// Emits a scatter by one of three methods. Each gives the same result on every run.
//
// A *walk* is for few updates. Threads lie along the dimensions where no two updates can meet, and
// walk the others in order. If that gives too few threads, several walk the same updates, and each
// applies only those whose place it owns. With *atomics*, each thread applies one integer. Any
// other scatter sorts its updates into *segments*, which segment_emitter.cc explains.

#include "backends/cuda/codegen/atomics.h"
#include "backends/cuda/codegen/kernel.h"
#include "backends/cuda/codegen/segment_emitter.h"
#include "compiler/indexing/scatter_runs.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {
namespace {

void EmitWalk(Kernel& kernel, graph::ScatterOp scatter, const ScatterSchedule& schedule) {
  const LoopRun &parallel = schedule.parallel, &serial = schedule.serial;
  const Size threads = schedule.owners * parallel.size;
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const ScatterRuns runs(scatter);

  Function& function = kernel.AddFunction(CeilDiv(threads, kBlockThreads));
  IndexEmitter& indices = function.indices();
  PointerElements elements = function.NewElementEmitter();
  Point point(type.getRank());
  auto walk = [&](const Index& thread) {
    PlaceRun(parallel, thread % parallel.size, graph::SizesOf(type), point);
    indices.For(serial.size, [&](const Index& position) {
      PlaceRun(serial, position, graph::SizesOf(type), point);
      const ElementEmitter::Update update = elements.PlaceUpdate(scatter, point);
      const Index owner = runs.PlaceOf(update.place) % schedule.owners;
      function.builder().When(
          update.fits & Equal(indices.EmitNarrow(owner - thread / parallel.size), 0),
          [&] { function.NewElementEmitter().Apply(scatter, point, update); });
    });
  };
  function.IfBelow(function.block() * kBlockThreads + function.thread(), threads, walk);
}

void EmitAtomics(Kernel& kernel, graph::ScatterOp scatter) {
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const LoopRun all = LoopRun::Over(graph::IterationOrder(type), graph::SizesOf(type));
  Function& function = kernel.AddFunction(CeilDiv(all.size, kBlockThreads));
  auto apply = [&](const Index& thread) {
    PointerElements elements = function.NewElementEmitter();
    Point point(type.getRank());
    PlaceRun(all, thread, graph::SizesOf(type), point);
    const ElementEmitter::Update update = elements.PlaceUpdate(scatter, point);
    const Val value = elements.Evaluate(scatter.getUpdates()[0], point);
    function.builder().When(update.fits, [&] {
      const Index offset = OffsetOf({scatter.getResult(0), update.place});
      UpdateAtomically(*AtomicOpcodeOf(scatter.getCombiner()),
                       function.indices().Advance(function.memory().results[0], offset), value);
    });
  };
  function.IfBelow(function.block() * kBlockThreads + function.thread(), all.size, apply);
}

}  // namespace

void Emit(Kernel& kernel, const ScatterSchedule& schedule) {
  auto scatter = mlir::cast<graph::ScatterOp>(kernel.root());
  kernel.OnlyIf(OneIfLess(0, graph::ElementCount(scatter.getUpdates()[0])), [&] {
    switch (schedule.method) {
      case ScatterSchedule::Method::kWalk:
        return EmitWalk(kernel, scatter, schedule);
      case ScatterSchedule::Method::kAtomics:
        return EmitAtomics(kernel, scatter);
      case ScatterSchedule::Method::kSegments:
        return EmitSegments(kernel, schedule);
    }
  });
}

}  // namespace modelc::cuda
