#include "backends/cuda/codegen/loop_schedule.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/abi.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kMostLanes = 8;
// A member of a team should have this many vectors to itself before the team combines its sums.
constexpr int64_t kVectorsEach = 4;
// Down columns, this many neighbouring threads should read neighbouring vectors.
constexpr int64_t kLeastNeighbours = 8;

LoopRun Joined(llvm::ArrayRef<LoopRun> runs) {
  LoopRun all;
  for (const LoopRun& run : runs) {
    all.dims.append(run.dims);
    all.size *= run.size;
  }
  return all;
}

int64_t PowerOfTwo(int64_t at_least) {
  return llvm::bit_ceil<uint64_t>(std::clamp<int64_t>(at_least, 1, kBlockThreads));
}

// `length` counts the vectors that an item's longest loop has.
int64_t BestTeamSize(const Description& gpu, int64_t items, int64_t length, bool by_rows) {
  const int64_t to_fill = PowerOfTwo(gpu.WantedThreads() / items);
  const int64_t with_work = PowerOfTwo(length / kVectorsEach);
  if (by_rows)
    return std::min(std::max({to_fill, with_work, int64_t{kWarpSize}}), PowerOfTwo(length));
  return std::min(
      {to_fill, with_work, kBlockThreads / std::min(kLeastNeighbours, PowerOfTwo(items))});
}

// A team that spans several warps passes every thread's sums through shared memory.
bool SumsFitSharedMemory(mlir::Block& body, const Description& gpu) {
  return llvm::all_of(body.getOps<graph::ReduceOp>(), [&](graph::ReduceOp reduce) {
    int64_t bytes = 0;
    for (mlir::Value result : reduce.getResults()) bytes += SizeOf(DTypeOf(result));
    return bytes * kMostLanes * kBlockThreads <= gpu.shared_bytes;
  });
}

Team ChooseTeam(mlir::Block& body, const LoopSchedule& schedule, bool by_rows,
                const Description& gpu, Chooser& chooser) {
  int64_t length = schedule.inner.size / schedule.inner_lanes;
  for (graph::ReduceOp reduce : body.getOps<graph::ReduceOp>()) {
    const int64_t count = ElementCost(reduce);
    length = std::max(length, count / (by_rows ? LanesFor(body, count) : 1));
  }
  const int64_t best = BestTeamSize(gpu, schedule.Items(), length, by_rows);
  const int64_t most = SumsFitSharedMemory(body, gpu) ? PowerOfTwo(length) : best;
  const int64_t size = chooser.Number("team_threads", LegalValues::Doublings(1, most), best);
  return {size, by_rows || size == 1 ? 1 : kBlockThreads / size};
}

}  // namespace

int LanesFor(mlir::Block& body, int64_t length, llvm::ArrayRef<mlir::Value> ignored) {
  const int64_t large = graph::CountOf(DomainOf(body)) / kMostLanes;
  llvm::SmallVector<mlir::Value> buffers(body.back().getOperands());
  llvm::append_range(buffers, body.getArguments());
  int64_t lanes = kMostLanes;
  for (mlir::Value buffer : buffers) {
    if (graph::CountOf(buffer) <= large || llvm::is_contained(ignored, buffer)) continue;
    lanes = std::min(lanes, kAlignment / SizeOf(DTypeOf(buffer)));
  }
  return std::gcd(lanes, length);
}

LoopSchedule ChooseLoopSchedule(mlir::Block& body, const Description& gpu, Chooser& chooser) {
  const LoopNest nest = LoopNest::Of(body);
  const llvm::ArrayRef<LoopRun> runs = nest.runs;
  const size_t outer_runs =
      nest.vectorized ? nest.parallel_runs.value_or(runs.size()) : runs.size();
  LoopSchedule schedule{.outer = Joined(runs.take_front(outer_runs)),
                        .inner = Joined(runs.drop_front(outer_runs))};

  const int widest = nest.vectorized ? LanesFor(body, runs.back().size) : 1;
  const int lanes = chooser.Number("lanes", LegalValues::Doublings(1, widest), widest);
  (schedule.inner.size == 1 ? schedule.item_lanes : schedule.inner_lanes) = lanes;

  const bool by_rows = !nest.vectorized || schedule.inner.size > 1 || schedule.outer.size == 1;
  schedule.team = ChooseTeam(body, schedule, by_rows, gpu, chooser);
  return schedule;
}

}  // namespace modelc::cuda
