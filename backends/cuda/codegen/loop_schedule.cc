#include "backends/cuda/codegen/loop_schedule.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/abi.h"
#include "backends/cuda/codegen/open_sizes.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/sole_reduction.h"

namespace modelc::cuda {
namespace {

using graph::SizesOf;
using llvm::divideCeilSigned;

constexpr int64_t kMostLanes = 8;
// A member of a team should have this many vectors to itself before the team combines its sums.
constexpr int64_t kVectorsEach = 4;
// Down columns, this many neighbouring threads should read neighbouring vectors.
constexpr int64_t kBestNeighbours = 8;
// Memory is read in sectors of this size.
constexpr int64_t kSectorBytes = 32;
// A few multiprocessors read less than this in about the time that a launch takes anyway.
constexpr int64_t kManyBytes = 3 << 20;
// Each round that is under way holds its loads in registers, and is a copy of the reduction's code.
constexpr int64_t kMostRoundsAtOnce = 8, kMostUnrolledOps = 128;
// With these, a strip's sums, weights and inputs take about 100 registers.
constexpr int64_t kLongestStrip = 8, kStripLanes = 4, kTapsPerStep = 8;
// A row of the window is one step up to here, since its length is often a prime.
constexpr int64_t kMostTapsPerStep = 13;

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

// The most elements that one of the body's reductions combines, for all its results together.
int64_t MostReduced(mlir::Block& body) {
  int64_t most = 0;
  for (graph::ReduceOp reduce : body.getOps<graph::ReduceOp>())
    most = std::max(most, graph::TypicalCountOf(reduce.getInputs()[0]));
  return most;
}

// The arguments and results that are large enough to decide the kernel's time.
llvm::SmallVector<mlir::Value> LargeBuffers(mlir::Block& body) {
  const int64_t small =
      std::max(graph::TypicalCountOf(DomainOf(body)), MostReduced(body)) / kMostLanes;
  llvm::SmallVector<mlir::Value> buffers(body.back().getOperands());
  llvm::append_range(buffers, body.getArguments());
  llvm::erase_if(buffers,
                 [&](mlir::Value buffer) { return graph::TypicalCountOf(buffer) <= small; });
  return buffers;
}

// How many neighbouring results a block of a column reduction takes. A product of a vector and a
// matrix has few results, so its blocks get narrower until every multiprocessor has one. Blocks
// that are narrower than a sector fetch each other's columns too. That is worth it only where a
// large operand would otherwise leave most multiprocessors with no loads under way.
int64_t BestBlockColumns(mlir::Block& body, int64_t columns, int lanes, const Description& gpu) {
  int64_t narrowest = sizeof(float), bytes = 0;
  for (mlir::Value buffer : LargeBuffers(body)) {
    narrowest = std::min<int64_t>(narrowest, SizeOf(DTypeOf(buffer)));
    bytes += std::min(graph::TypicalCountOf(buffer), MostReduced(body)) * SizeOf(DTypeOf(buffer));
  }
  int64_t own = kBestNeighbours * lanes;
  while (own * narrowest > kSectorBytes && divideCeilSigned(columns, own) < gpu.multiprocessors)
    own /= 2;
  const int64_t least_blocks = llvm::bit_floor<uint64_t>(gpu.multiprocessors) / 2;
  while (own > 1 && bytes >= kManyBytes && divideCeilSigned(columns, own) < least_blocks) own /= 2;
  return own;
}

// `length` counts the vectors that an item's longest loop has. At least `neighbours` threads with
// neighbouring numbers should have items of their own. It is not set for rows. An open length may
// be far above its typical value, so few items get large teams.
int64_t BestTeamSize(const Description& gpu, int64_t items, Size length,
                     std::optional<int64_t> neighbours) {
  const int64_t to_fill = PowerOfTwo(gpu.WantedThreads() / items);
  auto with_work = [](int64_t vectors) { return PowerOfTwo(vectors / kVectorsEach); };
  if (!neighbours) {
    return std::min(std::max({to_fill, with_work(length.typical()), int64_t{kWarpSize}}),
                    PowerOfTwo(length.most()));
  }
  return std::min({to_fill, with_work(length.most()),
                   kBlockThreads / std::min(*neighbours, PowerOfTwo(items))});
}

Team TeamOfColumns(int64_t size) { return {size, size == 1 ? 1 : kBlockThreads / size}; }

// A team that spans several warps passes every thread's sums through shared memory.
bool SumsFitSharedMemory(mlir::Block& body, const Description& gpu) {
  return llvm::all_of(body.getOps<graph::ReduceOp>(), [&](graph::ReduceOp reduce) {
    int64_t bytes = 0;
    for (mlir::Value result : reduce.getResults()) bytes += SizeOf(DTypeOf(result));
    return bytes * kMostLanes * kBlockThreads <= gpu.shared_bytes;
  });
}

// The vectors of an item's longest reduction.
Size ReducedVectors(mlir::Block& body, bool by_rows) {
  Size length = 1;
  for (graph::ReduceOp reduce : body.getOps<graph::ReduceOp>()) {
    const Size count = LoopRun::Over(reduce.getDims(), SizesOf(reduce.getInputs()[0])).size;
    length = MaxSize(length, count / (by_rows ? LanesFor(body, count) : 1));
  }
  return length;
}

Team ChooseTeam(mlir::Block& body, const LoopSchedule& schedule, std::optional<int64_t> neighbours,
                const Description& gpu, Chooser& chooser) {
  const Size length =
      MaxSize(schedule.inner.size / schedule.inner_lanes, ReducedVectors(body, !neighbours));
  const int64_t best = BestTeamSize(gpu, TunedCount(schedule.Items()), length, neighbours);
  const int64_t most = SumsFitSharedMemory(body, gpu) ? PowerOfTwo(length.most()) : best;
  const int64_t size = chooser.Number("team_threads", LegalValues::Doublings(1, most), best);
  return neighbours ? TeamOfColumns(size) : Team{size, 1};
}

// Fewer threads than the GPU wants make up for that with more loads each.
int64_t ChooseRoundsAtOnce(mlir::Block& body, const LoopSchedule& schedule, bool by_rows,
                           const Description& gpu, Chooser& chooser) {
  const int64_t rounds = ReducedVectors(body, by_rows).most() / schedule.team.size;
  if (schedule.team.size == 1 || rounds < 2) return 1;
  const int64_t ops = llvm::count_if(body, [](mlir::Operation& op) { return !IsMove(&op); });
  const auto legal =
      LegalValues::Doublings(1, std::min({rounds, kMostRoundsAtOnce, kMostUnrolledOps / ops}));
  const int64_t threads = TunedCount(schedule.Items()) * schedule.team.size;
  return chooser.Number("rounds_at_once", legal,
                        legal.RoundDown(2 * gpu.WantedThreads() / threads));
}

// Depthwise convolutions.

// The body's only reduction, if it is a convolution whose channels are the minor dimension, and the
// rest can be its epilogue.
graph::ConvOp SoleConvolution(mlir::Block& body) {
  if (body.getOps<graph::ConvOp>().empty()) return nullptr;
  const auto sole = SoleReduction(body);
  auto conv = sole ? mlir::dyn_cast<graph::ConvOp>(sole->first) : nullptr;
  return conv && sole->second == 1 && graph::RankOf(conv) >= 3 ? conv : nullptr;
}

std::optional<StripSchedule> ChooseStrips(mlir::Block& body, const Description& gpu,
                                          Chooser& chooser) {
  graph::ConvOp conv = SoleConvolution(body);
  if (!conv) return std::nullopt;
  const SizesRef window = SizesOf(conv.getKernel()).drop_front(2);
  // No other kernel computes what this one stores, so then its taps may be added in any order.
  const bool has_free_order = DomainOf(body) == conv.getResult();
  if (!has_free_order && graph::Product(window).most() > kSumBlock) return std::nullopt;
  // Strips mean fewer threads, which a small convolution cannot spare.
  const int64_t products = TunedCount(graph::ElementCount(conv) * graph::Product(window));
  const bool is_large = products >= gpu.WantedThreads() * kLongestStrip * kStripLanes;
  if (chooser.Word("method", {"loops", "strips"}, is_large ? "strips" : "loops") == "loops")
    return std::nullopt;

  StripSchedule schedule{.conv = conv};
  const int widest = std::min<int>(LanesFor(body, SizesOf(conv)[1]), kStripLanes);
  schedule.lanes = chooser.Number("lanes", LegalValues::Doublings(1, widest), widest);
  const int64_t width = SizesOf(conv).back().most();
  schedule.length = chooser.Number("strip", LegalValues::Range(1, std::min(width, kLongestStrip)),
                                   divideCeilSigned(width, divideCeilSigned(width, kLongestStrip)));
  const int64_t row = window.back().Multiple();
  const auto taps = LegalValues::Divisors(row, kMostTapsPerStep);
  schedule.taps_per_step = chooser.Number("taps_per_step", taps,
                                          taps.Contains(row) ? row : taps.RoundDown(kTapsPerStep));
  if (has_free_order) {
    const Size steps = graph::Product(schedule.StepShape());
    schedule.team = TeamOfColumns(
        chooser.Number("team_threads", LegalValues::Doublings(1, PowerOfTwo(steps.most())),
                       BestTeamSize(gpu, TunedCount(graph::Product(schedule.ItemShape())), steps,
                                    kBestNeighbours)));
  }
  return schedule;
}

}  // namespace

Sizes StripSchedule::ItemShape() const {
  const SizesRef shape = SizesOf(conv);
  return graph::Join(shape[0], shape.drop_front(2).drop_back(), CeilDiv(shape.back(), length),
                     shape[1] / lanes);
}

Sizes StripSchedule::StepShape() const {
  Sizes steps(SizesOf(conv.getKernel()).drop_front(2));
  steps.back() /= taps_per_step;
  return steps;
}

int LanesFor(mlir::Block& body, Size length, llvm::ArrayRef<mlir::Value> ignored) {
  int64_t lanes = kMostLanes;
  for (mlir::Value buffer : LargeBuffers(body)) {
    if (!llvm::is_contained(ignored, buffer))
      lanes = std::min(lanes, kAlignment / SizeOf(DTypeOf(buffer)));
  }
  return std::gcd(lanes, length.Multiple());
}

LoopSchedule ChooseLoopSchedule(mlir::Block& body, const Description& gpu, Chooser& chooser) {
  if (auto strips = ChooseStrips(body, gpu, chooser)) return {.strips = strips};
  const LoopNest nest = LoopNest::Of(body);
  const llvm::ArrayRef<LoopRun> runs = nest.runs;
  const size_t outer_runs =
      nest.vectorized ? nest.parallel_runs.value_or(runs.size()) : runs.size();
  LoopSchedule schedule{.outer = Joined(runs.take_front(outer_runs)),
                        .inner = Joined(runs.drop_front(outer_runs))};
  const bool by_rows = !nest.vectorized || schedule.inner.size != 1 || schedule.outer.size == 1;

  const int widest = nest.vectorized ? LanesFor(body, runs.back().size) : 1;
  const int64_t columns =
      by_rows ? widest : BestBlockColumns(body, TunedCount(schedule.outer.size), widest, gpu);
  const int lanes = chooser.Number("lanes", LegalValues::Doublings(1, widest),
                                   std::min<int64_t>(widest, columns));
  (schedule.inner.size == 1 ? schedule.item_lanes : schedule.inner_lanes) = lanes;

  const auto neighbours = by_rows ? std::nullopt : std::optional(PowerOfTwo(columns / lanes));
  schedule.team = ChooseTeam(body, schedule, neighbours, gpu, chooser);
  schedule.rounds_at_once = ChooseRoundsAtOnce(body, schedule, by_rows, gpu, chooser);
  return schedule;
}

}  // namespace modelc::cuda
