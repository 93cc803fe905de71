#include "backends/cuda/codegen/attention_tiling.h"

#include "backends/cuda/abi.h"
#include "backends/cuda/codegen/open_sizes.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

// The fewest lines of a block, and the unit of the widths. TileProduct takes multiples of it.
constexpr int64_t kSide = 64;
constexpr int64_t kShortestStep = 16, kLongestStep = 64;
// The sums of wider heads would not fit the registers.
constexpr int64_t kWidestSums = 256;
// Of a thread's 255 registers, those left for sums and scores by addresses and operands. It is the
// most with which ptxas spills nothing for the shapes in tests/end_to_end/test_attention.py.
constexpr int64_t kFreeRegisters = 184;
// What a split product takes of those, for its partial sums and the parts of its operands.
constexpr int64_t kRegistersOfSplitting = 40;
// With wider heads, a split product spills even in the smallest tiling.
constexpr int64_t kWidestSplitHead = 128;

// What a pass keeps in shared memory and in registers.
struct Needs {
  int64_t SharedBytes(const AttentionTiling& tiling) const {
    const int64_t widths = tiling.depth + tiling.columns;
    const int64_t owned = is_gradient ? widths : tiling.depth;
    // Weights of 16 bits stay in registers.
    const int64_t weights = SizeOf(dtype) == 2 ? 0 : std::ssize(sum_widths) * tiling.step;
    const int64_t in_loop =
        (tiling.lines * (owned + weights) + tiling.stages * tiling.step * widths) * SizeOf(dtype);
    // The results leave as f32 at most, with a few more elements in each row.
    int64_t at_end = 0;
    for (int64_t width : sum_widths)
      at_end = std::max<int64_t>(at_end, tiling.lines * (width + kSumsPadding) * sizeof(float));
    return std::max(in_loop, at_end);
  }

  int64_t Registers(const AttentionTiling& tiling) const {
    int64_t sums = 0;
    for (int64_t width : sum_widths) sums += width;
    // Without tensor cores, each step is summed by itself first.
    if (tiling.units == Units::kThreads) sums *= 2;
    // A step has its products and its weights. The gradient has two of each, and their extras.
    const int64_t of_step = is_gradient ? 7 * tiling.step / 2 : 3 * tiling.step / 2;
    const int64_t extra = tiling.units == Units::kSplitWarps ? kRegistersOfSplitting : 0;
    return tiling.lines * (sums + of_step) / tiling.threads + extra;
  }

  bool Fit(const AttentionTiling& tiling, const Description& gpu) const {
    return SharedBytes(tiling) <= gpu.shared_bytes && Registers(tiling) <= kFreeRegisters;
  }

  DType dtype;
  bool is_gradient;
  graph::Shape sum_widths;  // Of each result that it sums.
};

// On tensor cores, a warp takes 16 lines.
int ThreadsFor(Units units, int64_t lines) {
  return units == Units::kThreads ? kBlockThreads : 2 * lines;
}

// The tiling that needs the least.
AttentionTiling Smallest(int64_t key_width, int64_t value_width, Units units) {
  return {.depth = static_cast<int64_t>(llvm::alignTo(key_width, kSide)),
          .columns = static_cast<int64_t>(llvm::alignTo(value_width, kSide)),
          .units = units,
          .lines = kSide,
          .step = kShortestStep,
          .threads = ThreadsFor(units, kSide)};
}

AttentionTiling ChooseSmallest(const Attention& attention, const Settings& settings,
                               Chooser& chooser) {
  // The gradient is weighed as attention itself is, so that it gets the same units and scores.
  const DType dtype = DTypeOf(attention.queries);
  const double widths =
      1.0 * attention.batch_count().typical() * (attention.key_width + attention.value_width);
  const int64_t queries = attention.query_count.typical(), keys = attention.key_count.typical();
  const Products products{
      .dtype = dtype,
      .accuracy = AccuracyOf(attention.op),
      .count = widths * llvm::alignTo(queries, kSide) * keys,
      .bytes = widths * (queries + keys) * SizeOf(dtype),
      .may_split = std::max(attention.key_width, attention.value_width) <= kWidestSplitHead};
  return Smallest(attention.key_width, attention.value_width,
                  ChooseUnits(products, settings, chooser));
}

// Grows the smallest tiling. Each of `members` has `lines` for blocks to own. The names of the
// choices start with `prefix`.
AttentionTiling ChooseTiling(AttentionTiling tiling, const Needs& needs, Size members, Size lines,
                             const std::string& prefix, const Description& gpu, Chooser& chooser) {
  auto fits = [&](int64_t step, int64_t stages, int64_t block_lines, int threads) {
    AttentionTiling grown = tiling;
    grown.step = step;
    grown.stages = stages;
    grown.lines = block_lines;
    grown.threads = threads;
    return needs.Fit(grown, gpu);
  };

  // Every block reads all of the other side, so blocks of twice the lines halve that traffic. They
  // pay if there are still two for each multiprocessor.
  const int64_t doubled = 2 * kSide;
  const bool may_double = tiling.units != Units::kThreads &&
                          fits(kLongestStep / 2, 2, doubled, ThreadsFor(tiling.units, doubled));
  const bool has_many =
      lines.typical() > kSide && TunedCount(members * lines) >= 2 * gpu.multiprocessors * doubled;
  const int64_t most_lines = may_double ? doubled : kSide;
  // The gradient waits for its extras in every step, and two small blocks hide that for each other.
  tiling.lines = chooser.Number(prefix + "block_lines", LegalValues::Doublings(kSide, most_lines),
                                has_many && !needs.is_gradient ? most_lines : kSide);

  // With mma, a warp may take 32 lines, so that each fragment that it loads serves twice as many.
  const int most_threads = ThreadsFor(tiling.units, tiling.lines);
  const bool may_halve = tiling.units == Units::kWarps && tiling.lines == doubled &&
                         SizeOf(needs.dtype) == 2 &&
                         fits(kLongestStep, 2, doubled, most_threads / 2);
  const int least_threads = may_halve ? most_threads / 2 : most_threads;
  tiling.threads = chooser.Number(
      prefix + "threads", LegalValues::Doublings(least_threads, most_threads), least_threads);

  const int64_t most_stages = fits(kShortestStep, 2, tiling.lines, tiling.threads) ? 2 : 1;
  tiling.stages =
      chooser.Number(prefix + "stages", LegalValues::Range(1, most_stages), most_stages);
  int64_t longest = kLongestStep;
  while (longest > kShortestStep && !fits(longest, tiling.stages, tiling.lines, tiling.threads))
    longest /= 2;
  tiling.step = chooser.Number(prefix + "step_lines",
                               LegalValues::Doublings(kShortestStep, longest), longest);

  const int most_blocks = tiling.threads < kBlockThreads ? 2 : 1;
  tiling.resident_blocks =
      chooser.Number(prefix + "resident_blocks", LegalValues::Range(1, most_blocks), most_blocks);
  return tiling;
}

// TMA cannot swizzle f32 as the mixing product reads it best, so it is only for 16 bits.
bool ChooseLoads(const Attention& attention, const AttentionTiling& tiling, const Needs& needs,
                 bool owns_keys, const std::string& prefix, const Description& gpu,
                 Chooser& chooser) {
  auto has_boxes = [&](mlir::Value matrix) {
    const std::optional<StridedMatrices> matrices = StridedMatricesOf(attention, matrix);
    return matrices && matrices->MapFor(tiling.step);
  };
  const bool allows_tma = gpu.has_tensor_maps && SizeOf(needs.dtype) == 2 &&
                          needs.SharedBytes(tiling) + kMbarrierBytes <= gpu.shared_bytes &&
                          has_boxes(owns_keys ? attention.queries : attention.keys) &&
                          has_boxes(owns_keys ? attention.output_gradient : attention.values);
  return ChooseTma(prefix + "loads", /*allows_copies=*/true, allows_tma, chooser);
}

}  // namespace

std::optional<StridedMatrices> StridedMatricesOf(const Attention& attention, mlir::Value matrix) {
  IndexSpace space;
  const Point point = llvm::map_to_vector<4>(graph::SizesOf(matrix),
                                             [&](Size size) { return space.Variable(size); });
  const PointRef all = point;
  const size_t batch = attention.batch.size();
  return StridedMatrices::Of(matrix, all, all.take_front(batch), all.drop_front(batch).drop_back(),
                             all.back());
}

bool AttentionFits(DType dtype, int64_t key_width, int64_t value_width, bool has_gradient,
                   const Description& gpu) {
  // These are the units that leave a thread the most sums.
  const AttentionTiling tiling = Smallest(key_width, value_width, Units::kWarps);
  const int64_t widest = has_gradient ? std::max(tiling.depth, tiling.columns) : tiling.columns;
  return widest <= kWidestSums && Needs{dtype, has_gradient, {widest}}.Fit(tiling, gpu);
}

AttentionSchedule ChooseAttentionSchedule(const Attention& attention, const Settings& settings,
                                          Chooser& chooser) {
  // A split of fewer steps would not be worth storing its sums and reading them again.
  constexpr int64_t kLeastStepsOfSplit = 2;
  constexpr int64_t kMostSplits = 256;
  const Description& gpu = settings.gpu;
  AttentionSchedule schedule;
  AttentionTiling& tiling = schedule.tiling;
  tiling = ChooseSmallest(attention, settings, chooser);
  const Needs needs{DTypeOf(attention.queries), false, {tiling.columns}};
  tiling =
      ChooseTiling(tiling, needs, attention.batch_count(), attention.query_count, "", gpu, chooser);
  tiling.uses_tma = ChooseLoads(attention, tiling, needs, /*owns_keys=*/false, "", gpu, chooser);

  const Size blocks = attention.batch_count() * CeilDiv(attention.query_count, tiling.lines);
  const Size steps = CeilDiv(attention.key_count, tiling.step);
  // Up to two blocks for each multiprocessor. The parts' sums stay small beside the keys and
  // values.
  const Size most = MaxSize(
      MinSize(2 * gpu.multiprocessors / MaxSize(blocks, 1), MinSize(steps, kMostSplits)), 1);
  const Size best = MaxSize(MinSize(steps / kLeastStepsOfSplit, most), 1);
  if (best.is_fixed()) {
    schedule.splits =
        chooser.Number("key_splits", LegalValues::Range(1, most.least()), best.fixed());
  } else if (chooser.Flag("fills_gpu", /*is_free=*/true, /*best=*/true)) {
    schedule.splits = best;
  }
  return schedule;
}

AttentionGradientSchedule ChooseAttentionGradientSchedule(const Attention& attention,
                                                          const Settings& settings,
                                                          Chooser& chooser) {
  const AttentionTiling smallest = ChooseSmallest(attention, settings, chooser);
  auto needs_of = [&](graph::ShapeRef operands) {
    Needs needs{DTypeOf(attention.queries), true};
    for (int64_t operand : operands) {
      if (attention.GradientOf(operand))
        needs.sum_widths.push_back(operand == Attention::kValues ? smallest.columns
                                                                 : smallest.depth);
    }
    return needs;
  };
  AttentionGradientSchedule schedule;
  auto add_pass = [&](const std::string& name, graph::ShapeRef operands) {
    AttentionGradientSchedule::Pass pass{.owns_keys = operands[0] != Attention::kQueries};
    for (int64_t operand : operands) {
      if (const auto result = attention.GradientOf(operand)) pass.results.push_back(*result);
    }
    for (mlir::OpResult stored : attention.StoredTerms()) {
      if (!pass.owns_keys) pass.results.push_back(stored.getResultNumber());
    }
    if (pass.results.empty()) return;
    pass.tiling = ChooseTiling(smallest, needs_of(operands), attention.batch_count(),
                               pass.owns_keys ? attention.key_count : attention.query_count,
                               name + "_", settings.gpu, chooser);
    pass.tiling.uses_tma = ChooseLoads(attention, pass.tiling, needs_of(operands), pass.owns_keys,
                                       name + "_", settings.gpu, chooser);
    schedule.passes.push_back(pass);
  };

  add_pass("queries", Attention::kQueries);
  const graph::Shape both = {Attention::kKeys, Attention::kValues};
  const bool fit_together = needs_of(both).Fit(smallest, settings.gpu);
  if (chooser.Flag("values_with_keys", /*is_free=*/fit_together, fit_together)) {
    add_pass("keys", both);
  } else {
    add_pass("keys", Attention::kKeys);
    add_pass("values", Attention::kValues);
  }
  return schedule;
}

}  // namespace modelc::cuda
