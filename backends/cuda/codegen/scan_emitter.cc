// Emits a scan. Down columns, each thread walks its own. Along rows, a block takes a row a stretch
// at a time: each warp scans its part with shuffles, and adds the totals of the warps before it.

#include "backends/cuda/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {
namespace {

Vals Choose(Val condition, Vals yes, const Vals& no) {
  for (auto [first, second] : llvm::zip(yes, no)) first = Select(condition, first, second);
  return yes;
}

// Gives each thread's sums with those before it, and replaces `carried` with the whole block's.
Vals ScanBlock(Function& function, mlir::Region& combiner, Vals sums, Vals& carried) {
  Builder& builder = function.builder();
  IndexEmitter& indices = function.indices();
  const Val lane = indices.EmitNarrow(function.thread() % kWarpSize);
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const Vals earlier =
        llvm::map_to_vector<2>(sums, [&](Val sum) { return builder.FromLowerLane(sum, distance); });
    sums = Choose(lane < distance, sums, EmitCombiner(combiner, earlier, sums));
  }
  const int64_t warps = function.threads() / kWarpSize;
  const Index warp = function.thread() / kWarpSize;
  const auto totals =
      llvm::map_to_vector(sums, [&](Val sum) { return function.AllocateShared(sum.dtype, warps); });
  builder.When(Equal(lane, kWarpSize - 1), [&] {
    for (auto [memory, sum] : llvm::zip(totals, sums)) indices.Store(memory, warp, sum);
  });
  builder.Barrier();
  Vals before = carried;
  for (int64_t other = 0; other < warps; ++other) {
    before = Choose(Equal(indices.EmitNarrow(warp), other), carried, before);
    carried = EmitCombiner(combiner, carried, llvm::map_to_vector<2>(totals, [&](Pointer memory) {
                             return indices.Load(memory, other);
                           }));
  }
  builder.Barrier();
  return EmitCombiner(combiner, before, sums);
}

}  // namespace

void Emit(Kernel& kernel, const ScanSchedule& schedule) {
  auto scan = mlir::cast<graph::ScanOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t along = scan.getDim(), length = type.getDimSize(along);
  const LoopRun others = LoopRun::Across(type, along);

  Function& function = kernel.AddFunction(
      schedule.by_blocks ? others.size : llvm::divideCeilSigned(others.size, schedule.threads),
      schedule.threads);
  IndexEmitter& indices = function.indices();
  PointerElements elements = function.NewElementEmitter();
  const Vals inits = elements.EvaluateAll(scan.getInits(), {}, 1);
  Point point(type.getRank());
  auto read = [&](const Index& position) {
    point[along] = position;
    return elements.EvaluateAll(scan.getInputs(), point, 1);
  };
  auto write = [&](const Index& position, const Vals& sums) {
    point[along] = position;
    for (auto [memory, sum] : llvm::zip(function.memory().results, sums))
      indices.Store(memory, OffsetOf(type, point), sum);
    return sums;
  };
  if (!schedule.by_blocks) {
    return function.IfBelow(
        function.block() * schedule.threads + function.thread(), others.size,
        [&](const Index& column) {
          PlaceRun(others, column, type.getShape(), point);
          indices.For(length, inits, [&](const Index& position, const Vals& sums) {
            return write(position, EmitCombiner(scan.getCombiner(), sums, read(position)));
          });
        });
  }
  PlaceRun(others, function.block(), type.getShape(), point);
  indices.For(
      llvm::divideCeil(length, function.threads()), inits, [&](const Index& stretch, Vals carried) {
        const Index position = stretch * function.threads() + function.thread();
        const Vals sums = ScanBlock(function, scan.getCombiner(),
                                    indices.IfInRange(position, length, inits, read), carried);
        function.IfBelow(position, length, [&](const Index& inside) { write(inside, sums); });
        return carried;
      });
}

}  // namespace modelc::cuda
