#include "backends/cuda/codegen/gemm.h"

#include <algorithm>
#include <cassert>

#include "compiler/combiners.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

using llvm::divideCeil;

// The sides of a tile. TileProduct takes only multiples of the small one. With the large one, each
// of kBlockThreads threads holds 8×8 sums.
constexpr int64_t kSmallSide = 64, kLargeSide = 128;

// The fewest steps for which a tile may be twice the large side in width. Such a block has a
// multiprocessor to itself, so no other block's products hide its start and its epilogue.
constexpr int64_t kLeastStepsOfWideTile = 32;

// In the estimate, fetching one element of an operand takes as long as this many multiplications.
constexpr int64_t kFetchCost = 64;

// The fewest steps of a split that is made only to fill the GPU. A shorter one would not be worth
// storing its sums and reading them again.
constexpr int64_t kLeastStepsOfSplit = 4;

// How far one step along each axis moves through a tensor. It is 0 for an axis of size 1.
graph::Shape StridesOf(mlir::Value tensor, PointRef point, PointRef axes) {
  const Index offset = OffsetOf(graph::TypeOf(tensor), point);
  return llvm::map_to_vector<6>(
      axes, [&](const Index& axis) { return axis.AsAtom() ? offset.FirstStep(axis.AsAtom()) : 0; });
}

bool Uses(PointRef point, const Index& axis) {
  return llvm::any_of(point, [&](const Index& index) { return index.DependsOn(axis.AsAtom()); });
}

// Puts the run's axes in the order in which a tensor with these strides stores them.
void OrderBy(LoopRun& run, graph::ShapeRef strides) {
  llvm::stable_sort(run.dims, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
}

bool IsContiguous(const LoopRun& run, graph::ShapeRef strides) {
  return !run.dims.empty() && strides[run.dims.back()] == 1;
}

int64_t StepDepth(const Gemm& gemm) { return kRowBytes / SizeOf(gemm.dtype); }

// Over the whole depth.
int64_t StepCount(const Gemm& gemm) { return divideCeil(gemm.depth.size, StepDepth(gemm)); }

int64_t SplitCount(const Gemm& gemm, int64_t steps_per_split) {
  return divideCeil(StepCount(gemm), steps_per_split);
}

int64_t TileCount(const Gemm& gemm, const GemmTile& tile) {
  return gemm.batch.size * divideCeil(gemm.rows.size, tile.rows) *
         divideCeil(gemm.columns.size, tile.columns);
}

// The most of the depth that one block may sum, if its running sums are not to drift.
int64_t LongestSplit(const Gemm& gemm, Units units) {
  // A tensor core adds at least this many products to a sum at once, with a single rounding.
  const int64_t at_once = units == Units::kThreads ? 1 : 4;
  if (!IsFloat(gemm.dtype) || gemm.depth.size <= at_once * kLongestWholeSum) return gemm.depth.size;
  // Shorter splits are more accurate, but each stores rows · columns sums. At this depth, those are
  // a quarter of the depth · (rows + columns) elements that it reads.
  const int64_t affordable =
      4 * gemm.rows.size * gemm.columns.size / (gemm.rows.size + gemm.columns.size);
  return at_once * std::clamp(affordable, kSumBlock, kLongestWholeSum);
}

// The depth is split for either of two reasons: the tiles would leave at least half of the
// multiprocessors idle, or one sum over all of it would drift.
int64_t ChooseStepsPerSplit(const Gemm& gemm, Units units, int64_t tiles, const Description& gpu) {
  int64_t splits_to_fill = 1;
  if (2 * tiles <= gpu.multiprocessors) {
    // Up to two blocks for each multiprocessor.
    splits_to_fill =
        std::min(2 * gpu.multiprocessors / tiles, StepCount(gemm) / kLeastStepsOfSplit);
  }
  const int64_t splits_for_accuracy = divideCeil(gemm.depth.size, LongestSplit(gemm, units));
  return divideCeil(StepCount(gemm), std::max(splits_to_fill, splits_for_accuracy));
}

int ChooseResidentBlocks(Units units, const GemmTile& tile, int64_t blocks,
                         const Description& gpu) {
  if (units == Units::kThreads) return 1;
  if (units == Units::kWarps) return 2;
  // The widest tile leaves no registers for a second block, and with few blocks there is no second.
  return tile.columns > kLargeSide || blocks <= gpu.multiprocessors ? 1 : 2;
}

int64_t ChooseStages(Units units, int64_t steps, bool overlaps_steps) {
  // Tensor cores finish a step sooner than the next one's operands can arrive, so they fetch two
  // steps ahead. A short split has no use for that.
  const int64_t steps_ahead = std::min<int64_t>(units == Units::kThreads ? 1 : 2, steps);
  const int64_t steps_in_use = overlaps_steps ? 2 : 1;
  return steps_ahead + steps_in_use;
}

int ThreadCount(Units units, const GemmTile& tile) {
  // A warp group has 128 threads, and takes 64 rows.
  if (units == Units::kWarpGroups) return 2 * tile.rows;
  const bool is_small = tile.rows * tile.columns < kLargeSide * kLargeSide;
  return units == Units::kWarps && is_small ? kBlockThreads / 2 : kBlockThreads;
}

}  // namespace

Gemm Gemm::Of(const Contraction& contraction) {
  Gemm gemm{.dtype = DTypeOf(contraction.a)};
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  for (auto [axis, size] : llvm::enumerate(contraction.sizes)) {
    if (size == 1) continue;
    if (llvm::is_contained(contraction.depth, axis)) {
      gemm.depth.Append(axis, contraction.sizes);
    } else if (!Uses(points.b, axes[axis])) {
      gemm.rows.Append(axis, contraction.sizes);
    } else if (!Uses(points.a, axes[axis])) {
      gemm.columns.Append(axis, contraction.sizes);
    } else {
      gemm.batch.Append(axis, contraction.sizes);
    }
  }

  // Neighbours in a run should be neighbours in memory. The depth follows `a` if that makes it
  // contiguous there, and `b` if not.
  const graph::Shape a_strides = StridesOf(contraction.a, points.a, axes);
  const graph::Shape b_strides = StridesOf(contraction.b, points.b, axes);
  OrderBy(gemm.rows, a_strides);
  OrderBy(gemm.columns, StridesOf(contraction.result, points.result, axes));
  OrderBy(gemm.depth, a_strides);
  if (!IsContiguous(gemm.depth, a_strides)) OrderBy(gemm.depth, b_strides);
  gemm.a_by_depth = IsContiguous(gemm.depth, a_strides) || !IsContiguous(gemm.rows, a_strides);
  gemm.b_by_depth = !IsContiguous(gemm.columns, b_strides);
  return gemm;
}

llvm::SmallVector<GemmTile> CandidateTiles(const Gemm& gemm, Units units) {
  // A sum of 64 bits takes two registers.
  const int64_t tallest = SizeOf(gemm.dtype) > 4 ? kSmallSide : kLargeSide;
  const bool may_widen =
      units == Units::kWarpGroups && gemm.depth.size >= kLeastStepsOfWideTile * StepDepth(gemm);
  llvm::SmallVector<GemmTile> tiles;
  for (int64_t rows = kSmallSide; rows <= tallest; rows *= 2) {
    const int64_t widest = may_widen && rows == tallest ? 2 * tallest : tallest;
    for (int64_t columns = kSmallSide; columns <= widest; columns *= 2)
      tiles.push_back({rows, columns});
  }
  return tiles;
}

// Larger tiles fetch less for each multiplication, but waste more at the edges of the result, and
// leave more multiprocessors idle in the last wave.
double EstimateTime(const Gemm& gemm, const GemmTile& tile, const Description& gpu) {
  const double waves = divideCeil(TileCount(gemm, tile), gpu.multiprocessors);
  return waves * (tile.rows * tile.columns + kFetchCost * (tile.rows + tile.columns));
}

GemmSchedule ChooseSchedule(const Gemm& gemm, const Description& gpu, bool allows_tf32) {
  GemmSchedule schedule;
  schedule.units = UnitsFor(gemm.dtype, allows_tf32, gpu);

  // The first candidate wins a tie.
  const llvm::SmallVector<GemmTile> candidates = CandidateTiles(gemm, schedule.units);
  schedule.tile = *llvm::min_element(candidates, [&](const GemmTile& a, const GemmTile& b) {
    return EstimateTime(gemm, a, gpu) < EstimateTime(gemm, b, gpu);
  });
  const int64_t tiles = TileCount(gemm, schedule.tile);
  schedule.steps = ChooseStepsPerSplit(gemm, schedule.units, tiles, gpu);

  const int64_t blocks = tiles * SplitCount(gemm, schedule.steps);
  schedule.resident_blocks = ChooseResidentBlocks(schedule.units, schedule.tile, blocks, gpu);
  // While one block waits for its wgmma, another can start one. A block that is alone keeps the
  // tensor cores busy only by starting its next product before it waits.
  schedule.overlaps_steps =
      schedule.units == Units::kWarpGroups && schedule.resident_blocks == 1 && schedule.steps > 1;
  schedule.stages = ChooseStages(schedule.units, schedule.steps, schedule.overlaps_steps);
  return schedule;
}

GemmLaunch LaunchOf(const Gemm& gemm, const GemmSchedule& schedule) {
  assert(schedule.tile.rows % kSmallSide == 0 && schedule.tile.columns % kSmallSide == 0 &&
         "the sides of a tile are multiples of 64");
  assert(schedule.steps >= 1 && "every split has a step");
  assert((!schedule.overlaps_steps || schedule.units == Units::kWarpGroups) &&
         "only wgmma runs while its threads go on");
  const GemmLaunch launch{.threads = ThreadCount(schedule.units, schedule.tile),
                          .step_depth = StepDepth(gemm),
                          .splits = SplitCount(gemm, schedule.steps),
                          .steps_ahead = schedule.stages - (schedule.overlaps_steps ? 2 : 1)};
  assert(launch.steps_ahead >= 1 && "one stage is filled while the others are in use");
  return launch;
}

}  // namespace modelc::cuda
