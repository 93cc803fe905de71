#include "backends/cuda/codegen/gemm.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/codegen/open_sizes.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"

namespace modelc::cuda {
namespace {

using llvm::divideCeil;

// The sides of a tile. TileProduct takes only multiples of the small one. With the large one, each
// of kBlockThreads threads holds 8×8 sums.
constexpr int64_t kSmallSide = 64, kLargeSide = 128;

// The fewest steps for which a tile may be twice the large side in width. Such a block has a
// multiprocessor to itself, so no other block's products hide its start and its epilogue.
constexpr int64_t kLeastStepsOfWideTile = 32;

// The fewest steps of a split that is made only to fill the GPU. A shorter one would not be worth
// storing its sums and reading them again.
constexpr int64_t kLeastStepsOfSplit = 4;

// Fetching further ahead than this only takes shared memory.
constexpr int64_t kMostStepsAhead = 4;

// With TMA, one stage is filled while two are in use. More than the most would only wait.
constexpr int64_t kLeastTmaStages = 3, kMostTmaStages = 8;

// With a taller band, the parts of `a` that it reads would push each other out of L2.
constexpr int64_t kTallestBand = 8;

// Each round that is under way holds its loads in registers.
constexpr int64_t kMostRoundsAtOnce = 4;
constexpr int64_t kMostLanes = 8;

// How far one step along each axis moves through a tensor. It is 0 for an axis of size 1.
Sizes StridesOf(mlir::Value tensor, PointRef point, PointRef axes) {
  const Index offset = OffsetOf(graph::TypeOf(tensor), point);
  return llvm::map_to_vector<6>(axes, [&](const Index& axis) {
    return axis.AsAtom() ? offset.FirstStep(axis.AsAtom()) : Size(0);
  });
}

bool Uses(PointRef point, const Index& axis) {
  return llvm::any_of(point, [&](const Index& index) { return index.DependsOn(axis.AsAtom()); });
}

// Puts the run's axes in the order in which a tensor with these strides stores them.
void OrderBy(LoopRun& run, SizesRef strides) {
  // An open stride whose typical value is 1 still comes before a stride of 1.
  auto rank = [&](int64_t axis) {
    return std::pair(strides[axis].typical(), strides[axis].most());
  };
  llvm::stable_sort(run.dims, [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
}

bool IsContiguous(const LoopRun& run, SizesRef strides) {
  return !run.dims.empty() && strides[run.dims.back()] == 1;
}

int64_t StepDepth(const Gemm& gemm) { return kRowBytes / SizeOf(gemm.dtype); }

// Over the whole depth.
Size StepCount(const Gemm& gemm) { return CeilDiv(gemm.depth.size, StepDepth(gemm)); }

Size TileCount(const Gemm& gemm, const GemmTile& tile) {
  return gemm.batch.size * CeilDiv(gemm.rows.size, tile.rows) *
         CeilDiv(gemm.columns.size * gemm.products, tile.columns);
}

// The same product with the fixed sizes for which its tile is chosen.
Gemm Tuned(Gemm gemm) {
  bool is_first_open = true;
  for (LoopRun* run : {&gemm.batch, &gemm.rows, &gemm.columns, &gemm.depth}) {
    if (run->size.is_fixed()) continue;
    run->size = std::exchange(is_first_open, false) ? TunedCount(run->size) : run->size.typical();
  }
  return gemm;
}

// If the tiles would leave at least half of the multiprocessors idle, the splits that give each up
// to two blocks. Otherwise 0.
Size SplitsToFill(const Gemm& gemm, const GemmTile& tile, int64_t multiprocessors) {
  const Size tiles = MaxSize(TileCount(gemm, tile), 1);
  return MinSize(OneIfLess(tiles, multiprocessors / 2 + 1) * (2 * multiprocessors / tiles),
                 StepCount(gemm) / kLeastStepsOfSplit);
}

// Even a depth of 0 has one, which gives the epilogue its zeros.
Size SplitCount(const Gemm& gemm, const GemmSchedule& schedule) {
  const Size splits = MaxSize(CeilDiv(StepCount(gemm), schedule.steps), 1);
  if (schedule.multiprocessors_to_fill == 0) return splits;
  return MaxSize(splits, SplitsToFill(gemm, schedule.tile, schedule.multiprocessors_to_fill));
}

// The most of the depth that one block may sum, if its running sums are not to drift.
int64_t LongestSplit(const Gemm& gemm, Units units) {
  // With tensor cores, at least this many products are added to a sum at once.
  const int64_t at_once = units == Units::kThreads ? 1 : 4;
  const int64_t depth = gemm.depth.size.most();
  if (!IsFloat(gemm.dtype) || depth <= at_once * kLongestWholeSum) return depth;
  // Shorter splits are more accurate, but each stores rows · columns sums. At this depth, those are
  // a quarter of the depth · (rows + columns) elements that it reads.
  const int64_t rows = TunedCount(gemm.rows.size), columns = TunedCount(gemm.columns.size);
  const int64_t affordable = (Size(4 * rows) * columns).fixed() / (rows + columns);
  return at_once * std::clamp(affordable, kSumBlock, kLongestWholeSum);
}

int ThreadCount(Units units, const GemmTile& tile) {
  // A warp group has 128 threads, and takes 64 rows.
  if (units == Units::kWarpGroups) return 2 * tile.rows;
  const bool is_small = tile.rows * tile.columns < kLargeSide * kLargeSide;
  return units != Units::kThreads && is_small ? kBlockThreads / 2 : kBlockThreads;
}

int64_t StageBytes(const GemmTile& tile) { return (tile.rows + tile.columns) * kRowBytes; }

int64_t CrewCount(const GemmTile& tile) { return kLargeSide / tile.rows; }

// The tile's sums pass through this memory, and then its threads' parts of each summary.
int64_t EpilogueBytes(const Gemm& gemm, const GemmTile& tile, bool is_split) {
  const int64_t sum_bytes = is_split ? sizeof(float) : gemm.result_bytes;
  return std::max(tile.rows * (tile.columns + kSumsPadding) * sum_bytes,
                  ThreadCount(Units::kWarpGroups, tile) * kMostLanes * gemm.summary_bytes);
}

// The next tile's stages are filled during the epilogue, so the two cannot share memory.
int64_t TmaStagesThatFit(const Gemm& gemm, const GemmTile& tile, bool is_split,
                         const Description& gpu) {
  return (gpu.shared_bytes - kMbarrierBytes -
          CrewCount(tile) * EpilogueBytes(gemm, tile, is_split)) /
         StageBytes(tile);
}

// Whether an operand's part of a tile, with this many lines, is whole boxes.
bool HasBoxes(const Gemm& gemm, const StridedMatrices& operand, bool by_depth, int64_t lines) {
  if (by_depth) return operand.MapFor(lines).has_value();
  return lines % StepDepth(gemm) == 0 && operand.MapFor(StepDepth(gemm));
}

// A round of the epilogue takes whole rows of a tile, with a vector for each thread.
int64_t LeastLanes(Units units, const GemmTile& tile) {
  return divideCeil(tile.columns, ThreadCount(units, tile));
}

// The tiles that a persistent block could take, by rows and then by columns.
llvm::SmallVector<GemmTile> TmaTiles(const Gemm& gemm, const Description& gpu) {
  if (!gpu.has_tensor_maps || gemm.strided.empty()) return {};
  const bool must_split = LongestSplit(gemm, Units::kWarpGroups) < gemm.depth.size.fixed();
  llvm::SmallVector<GemmTile> tiles;
  for (int64_t rows : {kSmallSide, kLargeSide}) {
    for (int64_t columns : {kSmallSide, kLargeSide, 2 * kLargeSide}) {
      auto b_has_boxes = [&](const StridedMatrices& b) {
        return HasBoxes(gemm, b, gemm.b_by_depth, columns / gemm.products);
      };
      if (gemm.minor_columns.IsMultipleOf(LeastLanes(Units::kWarpGroups, {rows, columns})) &&
          HasBoxes(gemm, gemm.strided[0], gemm.a_by_depth, rows) &&
          llvm::all_of(llvm::drop_begin(gemm.strided), b_has_boxes) &&
          TmaStagesThatFit(gemm, {rows, columns}, must_split, gpu) >= kLeastTmaStages) {
        tiles.push_back({rows, columns});
      }
    }
  }
  return tiles;
}

Products ProductsOf(mlir::Block& body, const Gemm& gemm, bool allows_tma) {
  Products products{.dtype = gemm.dtype,
                    .accuracy = JointAccuracy(ContractionsIn(body)),
                    .count = 1.0 * TileCount(gemm, {kSmallSide, kSmallSide}).typical() *
                             kSmallSide * kSmallSide * gemm.depth.size.typical(),
                    .has_producers = allows_tma};
  for (mlir::Operation* op : ContractionsIn(body)) {
    for (mlir::Value tensor : {op->getOperand(0), op->getOperand(1), mlir::Value(op->getResult(0))})
      products.bytes += graph::TypicalCountOf(tensor) * SizeOf(gemm.dtype);
  }
  return products;
}

// The tiles whose sums fit the registers of a block, by rows and then by columns.
llvm::SmallVector<GemmTile> CandidateTiles(const Gemm& gemm, Units units) {
  // A sum of 64 bits takes two registers.
  const int64_t tallest = SizeOf(gemm.dtype) > 4 ? kSmallSide : kLargeSide;
  const bool may_widen = units == Units::kWarpGroups &&
                         gemm.depth.size.typical() >= kLeastStepsOfWideTile * StepDepth(gemm);
  llvm::SmallVector<GemmTile> tiles;
  for (int64_t rows = kSmallSide; rows <= tallest; rows *= 2) {
    const int64_t widest = may_widen && rows == tallest ? 2 * tallest : tallest;
    for (int64_t columns = kSmallSide; columns <= widest; columns *= 2)
      tiles.push_back({rows, columns});
  }
  // A prologue holds its loads in registers, and waits for them. So a tile has few of the lines
  // that are computed, which leaves room for other blocks to hide that.
  llvm::erase_if(tiles, [&](const GemmTile& tile) {
    return gemm.computes_a ? tile.rows > kSmallSide : gemm.computes_b && tile.columns > kSmallSide;
  });
  return tiles;
}

// Larger tiles fetch less for each multiplication, but waste more at the edges of the result, and
// leave more multiprocessors idle in the last wave. The estimate is only good for comparing tiles
// of the same product: it is for one element of the depth, and has no unit.
Estimate EstimateTime(const Gemm& gemm, const GemmTile& tile, bool uses_tma,
                      const Description& gpu) {
  const double waves = divideCeil(TileCount(gemm, tile).typical(), gpu.multiprocessors);
  const double results = waves * tile.rows * tile.columns;
  Estimate estimate{
      {{"products", 1, results},
       {"products_per_fetch", gpu.products_per_fetch, waves * (tile.rows + tile.columns)}}};
  // Nothing is multiplied during the epilogue of a persistent block's only crew.
  if (uses_tma && CrewCount(tile) == 1)
    estimate.terms.push_back(
        {"products_per_result", gpu.products_per_result, results / gemm.depth.size.typical()});
  return estimate;
}

GemmTile ChooseTile(const Gemm& gemm, Units units, bool uses_tma, const Description& gpu,
                    Chooser& chooser) {
  llvm::SmallVector<GemmTile> candidates =
      uses_tma ? TmaTiles(gemm, gpu) : CandidateTiles(gemm, units);
  // Chooses one side, and keeps the candidates that have it. The first candidate wins a tie.
  auto choose = [&](llvm::StringRef name, int64_t GemmTile::* side) {
    const GemmTile fastest =
        *llvm::min_element(candidates, [&](const GemmTile& a, const GemmTile& b) {
          return EstimateTime(gemm, a, uses_tma, gpu).Total() <
                 EstimateTime(gemm, b, uses_tma, gpu).Total();
        });
    const graph::Shape legal =
        llvm::map_to_vector<6>(candidates, [&](const GemmTile& tile) { return tile.*side; });
    const int64_t chosen = chooser.Number(name, LegalValues::OneOf(legal), fastest.*side);
    llvm::erase_if(candidates, [&](const GemmTile& tile) { return tile.*side != chosen; });
  };
  choose("tile_rows", &GemmTile::rows);
  choose("tile_columns", &GemmTile::columns);
  chooser.SetEstimate(EstimateTime(gemm, candidates.front(), uses_tma, gpu));
  return candidates.front();
}

// The depth is split for either of two reasons: the tiles would leave at least half of the
// multiprocessors idle, or one sum over all of it would drift. No schedule may ignore the second.
void ChooseSplits(const Gemm& gemm, const Description& gpu, Chooser& chooser,
                  GemmSchedule& schedule) {
  const int64_t longest = LongestSplit(gemm, schedule.units);
  const Size to_fill = SplitsToFill(gemm, schedule.tile, gpu.multiprocessors);
  if (gemm.depth.size.is_open()) {
    const int64_t most = divideCeil(std::min(longest, kMostCount), StepDepth(gemm));
    schedule.steps = chooser.Number("steps_per_split", LegalValues::Range(1, most), most);
  } else {
    // The sums of a split are wider than some results, and might leave too few stages.
    const bool may_split =
        !schedule.uses_tma ||
        TmaStagesThatFit(gemm, schedule.tile, /*is_split=*/true, gpu) >= kLeastTmaStages;
    const int64_t steps = StepCount(gemm).fixed();
    const int64_t for_accuracy = divideCeil(gemm.depth.size.fixed(), longest);
    schedule.steps =
        chooser.Number("steps_per_split",
                       LegalValues::Range(may_split ? 1 : steps, divideCeil(steps, for_accuracy)),
                       divideCeil(steps, std::max(to_fill.least(), for_accuracy)));
  }
  if (to_fill.is_open() && to_fill.most() > 1 &&
      chooser.Flag("fills_gpu", /*is_free=*/true, /*best=*/true))
    schedule.multiprocessors_to_fill = gpu.multiprocessors;
}

int ChooseResidentBlocks(Units units, const GemmTile& tile, int64_t blocks, const Description& gpu,
                         Chooser& chooser) {
  // The widest tile leaves no registers for a second block, and nor do the partial sums of a
  // large split product. With few blocks there is no second.
  const bool is_large = tile.rows == kLargeSide && tile.columns == kLargeSide;
  const int most = tile.columns > kLargeSide || (units == Units::kSplitWarps && is_large) ? 1 : 2;
  const bool is_alone =
      units == Units::kThreads || (units == Units::kWarpGroups && blocks <= gpu.multiprocessors);
  return chooser.Number("resident_blocks", LegalValues::Range(1, most), is_alone ? 1 : most);
}

// It reads the choices that ChooseGemmSchedule has made before it.
int64_t ChooseStages(const GemmSchedule& schedule, const Description& gpu, Chooser& chooser) {
  const int64_t in_use = schedule.overlaps_steps ? 2 : 1;
  int64_t most = in_use + std::min(kMostStepsAhead, schedule.steps);
  // Stages beyond the number of steps are never filled, and take no memory.
  const int64_t fitting = gpu.shared_bytes / StageBytes(schedule.tile);
  if (schedule.steps > fitting) most = std::min(most, fitting);
  // Tensor cores finish a step sooner than the next one's operands can arrive, so they fetch two
  // steps ahead. A short split has no use for that.
  const int64_t ahead =
      std::min<int64_t>(schedule.units == Units::kThreads ? 1 : 2, schedule.steps);
  return chooser.Number("stages", LegalValues::Range(in_use + 1, most), in_use + ahead);
}

// The choices that follow the split, for blocks that each take one tile.
void ChooseCopying(const Gemm& gemm, const Description& gpu, Chooser& chooser,
                   GemmSchedule& schedule) {
  const Gemm tuned = Tuned(gemm);
  const int64_t blocks = (TileCount(tuned, schedule.tile) * SplitCount(tuned, schedule)).fixed();
  schedule.resident_blocks =
      ChooseResidentBlocks(schedule.units, schedule.tile, blocks, gpu, chooser);
  // While one block waits for its wgmma, another can start one. A block that is alone keeps the
  // tensor cores busy only by starting its next product before it waits.
  const bool may_overlap = schedule.units == Units::kWarpGroups && schedule.steps > 1;
  schedule.overlaps_steps = chooser.Flag("overlaps_steps", /*is_free=*/may_overlap,
                                         may_overlap && schedule.resident_blocks == 1);
  schedule.stages = ChooseStages(schedule, gpu, chooser);
}

// The same for persistent blocks.
void ChoosePersistent(const Gemm& gemm, const Description& gpu, Chooser& chooser,
                      GemmSchedule& schedule) {
  const int64_t splits = SplitCount(gemm, schedule).fixed();
  const int64_t most_blocks =
      std::min(TileCount(gemm, schedule.tile).fixed() * splits, gpu.multiprocessors);
  schedule.blocks =
      chooser.Number("persistent_blocks", LegalValues::Range(1, most_blocks), most_blocks);
  // In tf32, a product reads `a` from the registers that the next step loads.
  const bool may_overlap = gemm.dtype != DType::kF32 && schedule.steps > 1;
  schedule.overlaps_steps = chooser.Flag("overlaps_steps", /*is_free=*/may_overlap, may_overlap);
  const int64_t most_stages =
      std::min(TmaStagesThatFit(gemm, schedule.tile, splits > 1, gpu), kMostTmaStages);
  schedule.stages =
      chooser.Number("stages", LegalValues::Range(kLeastTmaStages, most_stages), most_stages);
}

// Whether the epilogue reads a tensor as large as the result. A small one, such as a bias, is in
// the cache.
bool EpilogueReadsMuch(const Contraction& contraction) {
  return llvm::any_of(
      contraction.result.getDefiningOp()->getBlock()->getArguments(), [&](mlir::Value argument) {
        return argument != contraction.a && argument != contraction.b &&
               graph::TypicalCountOf(argument) >= graph::TypicalCountOf(contraction.result);
      });
}

// A window that may lie wholly in the padding has a result even if the input is empty.
Size OneUnlessOnlyPadding(graph::ConvOp conv) {
  Size pixels = 1;
  for (auto [size, taps, dilation, low, high] :
       llvm::zip_equal(graph::SizesOf(conv.getInput()).drop_front(2),
                       graph::SizesOf(conv.getKernel()).drop_front(2), conv.getDilations(),
                       conv.getLow(), conv.getHigh())) {
    if ((std::max<int64_t>(taps.least(), 1) - 1) * dilation < low + high) pixels *= size;
  }
  return OneIfLess(0, pixels);
}

// `axes` are the variables in terms of which `points` are.
llvm::SmallVector<StridedMatrices, 2> StridedOperands(mlir::Block& body, const Gemm& gemm,
                                                      PointRef axes,
                                                      const Contraction::Points& points) {
  llvm::SmallVector<StridedMatrices, 2> all;
  auto add = [&](mlir::Value operand, PointRef point, const LoopRun& lines, bool by_depth) {
    auto variables = [&](const LoopRun& run) {
      return llvm::map_to_vector<4>(run.dims, [&](int64_t axis) { return axes[axis]; });
    };
    const std::optional<StridedMatrices> matrices = StridedMatrices::Of(
        operand, point, variables(gemm.batch), variables(by_depth ? lines : gemm.depth),
        variables(by_depth ? gemm.depth : lines));
    if (matrices) all.push_back(*matrices);
  };
  // The taps of a tile's rows that fall in the padding are not a box's edge.
  const Contraction first(ContractionIn(body));
  if (first.borders.empty()) add(first.a, points.a, gemm.rows, gemm.a_by_depth);
  for (mlir::Operation* op : ContractionsIn(body))
    add(Contraction(op).b, points.b, gemm.columns, gemm.b_by_depth);
  if (std::ssize(all) != 1 + gemm.products) all.clear();
  return all;
}

}  // namespace

Gemm Gemm::Of(mlir::Block& body) {
  const Contraction contraction(ContractionIn(body));
  Gemm gemm{.dtype = DTypeOf(contraction.a),
            .computes_a = contraction.a.getDefiningOp() != nullptr,
            .products = std::ssize(ContractionsIn(body))};
  for (mlir::Operation* op : ContractionsIn(body))
    gemm.computes_b |= Contraction(op).b.getDefiningOp() != nullptr;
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
  const Sizes a_strides = StridesOf(contraction.a, points.a, axes);
  const Sizes b_strides = StridesOf(contraction.b, points.b, axes);
  OrderBy(gemm.rows, a_strides);
  OrderBy(gemm.columns, StridesOf(contraction.result, points.result, axes));
  OrderBy(gemm.depth, a_strides);
  if (!IsContiguous(gemm.depth, a_strides)) OrderBy(gemm.depth, b_strides);
  gemm.a_by_depth = IsContiguous(gemm.depth, a_strides) || !IsContiguous(gemm.rows, a_strides);
  gemm.b_by_depth = !IsContiguous(gemm.columns, b_strides);
  gemm.strided = StridedOperands(body, gemm, axes, points);

  if (!gemm.columns.dims.empty()) gemm.minor_columns = contraction.sizes[gemm.columns.dims.back()];
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(ContractionIn(body)))
    gemm.has_elements = OneUnlessOnlyPadding(conv);
  gemm.result_bytes = SizeOf(DTypeOf(contraction.result));
  for (graph::ReduceOp summary : body.getOps<graph::ReduceOp>()) {
    int64_t bytes = 0;
    for (mlir::Value result : summary.getResults()) bytes += SizeOf(DTypeOf(result));
    gemm.summary_bytes = std::max(gemm.summary_bytes, bytes);
  }
  return gemm;
}

GemmSchedule ChooseGemmSchedule(mlir::Block& body, const Settings& settings, Chooser& chooser) {
  const Description& gpu = settings.gpu;
  const Contraction contraction(ContractionIn(body));
  const Gemm gemm = Gemm::Of(body);
  GemmSchedule schedule;
  const bool allows_tma = !TmaTiles(gemm, gpu).empty();
  schedule.units = ChooseUnits(ProductsOf(body, gemm, allows_tma), settings, chooser);
  const bool by_groups = schedule.units == Units::kWarpGroups;
  schedule.uses_tma = ChooseTma("loads", /*allows_copies=*/!by_groups || gemm.dtype != DType::kF32,
                                by_groups && allows_tma, chooser);
  schedule.tile = ChooseTile(Tuned(gemm), schedule.units, schedule.uses_tma, gpu, chooser);
  ChooseSplits(gemm, gpu, chooser, schedule);
  (schedule.uses_tma ? ChoosePersistent : ChooseCopying)(gemm, gpu, chooser, schedule);

  // Open rows end with a shorter band, whose divisions are wasted on a few columns of tiles.
  const Size tiles_down = CeilDiv(gemm.rows.size, schedule.tile.rows);
  const bool is_wide =
      gemm.columns.size.most() * 1.0 * gemm.products > kTallestBand * schedule.tile.columns;
  schedule.band =
      tiles_down.is_open()
          ? chooser.Number("band", LegalValues::Range(1, kTallestBand), is_wide ? kTallestBand : 1)
          : chooser.Number("band", LegalValues::Divisors(tiles_down.fixed(), kTallestBand),
                           std::gcd(tiles_down.fixed(), kTallestBand));
  // With split-K, the rounds only store sums.
  const int64_t most_rounds = SplitCount(gemm, schedule).least() == 1 ? kMostRoundsAtOnce : 1;
  schedule.rounds_at_once = chooser.Number("rounds_at_once", LegalValues::Doublings(1, most_rounds),
                                           EpilogueReadsMuch(contraction) ? most_rounds : 1);
  int64_t summed = 0;
  for (graph::ReduceOp summary : body.getOps<graph::ReduceOp>()) summed += summary.getNumResults();
  schedule.epilogue_lanes =
      chooser.Number("epilogue_lanes",
                     LegalValues::Doublings(LeastLanes(schedule.units, schedule.tile), kMostLanes),
                     summed > 2 ? kMostLanes / 2 : kMostLanes);
  return schedule;
}

GemmLaunch LaunchOf(const Gemm& gemm, const GemmSchedule& schedule) {
  MODELC_ASSERT(schedule.tile.rows % kSmallSide == 0 && schedule.tile.columns % kSmallSide == 0 &&
                "the sides of a tile are multiples of 64");
  MODELC_ASSERT(schedule.steps >= 1 && "every split has a step");
  MODELC_ASSERT((!schedule.overlaps_steps || schedule.units == Units::kWarpGroups) &&
                "only wgmma runs while its threads go on");
  const Size splits = SplitCount(gemm, schedule);
  const bool is_fixed = splits.is_fixed() && gemm.depth.size.is_fixed();
  const Size steps =
      is_fixed ? schedule.steps : MinSize(CeilDiv(StepCount(gemm), splits), schedule.steps);
  const GemmLaunch launch{.threads = ThreadCount(schedule.units, schedule.tile),
                          .step_depth = StepDepth(gemm),
                          .splits = splits,
                          .steps = steps * gemm.has_elements,
                          .steps_ahead = schedule.stages - (schedule.overlaps_steps ? 2 : 1),
                          .crews = schedule.uses_tma ? CrewCount(schedule.tile) : 1,
                          .epilogue_bytes = EpilogueBytes(gemm, schedule.tile, splits.most() > 1)};
  MODELC_ASSERT(launch.steps_ahead >= 1 && "one stage is filled while the others are in use");
  return launch;
}

}  // namespace modelc::cuda
