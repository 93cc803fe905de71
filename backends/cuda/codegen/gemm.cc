#include "backends/cuda/codegen/gemm.h"

#include "compiler/combiners.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

using llvm::divideCeil;

constexpr int64_t kSmallSide = 64, kLargeSide = 128;

// How far each axis moves through a tensor, or 0.
graph::Shape StridesOf(mlir::Value tensor, PointRef point, PointRef axes) {
  const Index offset = OffsetOf(graph::TypeOf(tensor), point);
  return llvm::map_to_vector<6>(
      axes, [&](const Index& axis) { return axis.AsAtom() ? offset.FirstStep(axis.AsAtom()) : 0; });
}

bool Uses(PointRef point, const Index& axis) {
  return llvm::any_of(point, [&](const Index& index) { return index.DependsOn(axis.AsAtom()); });
}

void OrderBy(LoopRun& run, graph::ShapeRef strides) {
  llvm::stable_sort(run.dims, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
}

bool IsContiguous(const LoopRun& run, graph::ShapeRef strides) {
  return !run.dims.empty() && strides[run.dims.back()] == 1;
}

}  // namespace

Gemm::Gemm(const Contraction& contraction, const Description& gpu, bool allows_tf32) {
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  for (auto [axis, size] : llvm::enumerate(contraction.sizes)) {
    if (size == 1) continue;
    const bool in_a = Uses(points.a, axes[axis]), in_b = Uses(points.b, axes[axis]);
    LoopRun& run = llvm::is_contained(contraction.depth, axis) ? depth
                   : !in_b                                     ? rows
                   : !in_a                                     ? columns
                                                               : batch;
    run.Append(axis, contraction.sizes);
  }
  const graph::Shape a = StridesOf(contraction.a, points.a, axes),
                     b = StridesOf(contraction.b, points.b, axes);
  OrderBy(rows, a);
  OrderBy(columns, StridesOf(contraction.result, points.result, axes));
  OrderBy(depth, a);
  if (!IsContiguous(depth, a)) OrderBy(depth, b);
  a_by_depth = IsContiguous(depth, a) || !IsContiguous(rows, a);
  b_by_depth = !IsContiguous(columns, b);

  const DType dtype = DTypeOf(contraction.a);
  units = UnitsFor(dtype, allows_tf32, gpu);
  tile_depth = kRowBytes / SizeOf(dtype);
  const int64_t tiles = ChooseTile(dtype, gpu);
  SplitDepth(tiles, LongestPart(dtype), gpu);
  ChoosePipeline(tiles * splits, gpu);
}

// Larger tiles read less for each product, but waste more at the edges and leave more of the GPU
// idle. The widest has a multiprocessor to itself, so nothing hides its start and its epilogue.
int64_t Gemm::ChooseTile(DType dtype, const Description& gpu) {
  constexpr int64_t kDeep = 32;
  const int64_t tallest = SizeOf(dtype) > 4 ? kSmallSide : kLargeSide;
  const bool may_widen = units == Units::kWarpGroups && depth.size >= kDeep * tile_depth;
  double least_time = INFINITY;
  int64_t tiles = 0;
  for (int64_t height = kSmallSide; height <= tallest; height *= 2) {
    const int64_t widest = may_widen && height == tallest ? 2 * tallest : tallest;
    for (int64_t width = kSmallSide; width <= widest; width *= 2) {
      const int64_t count =
          batch.size * divideCeil(rows.size, height) * divideCeil(columns.size, width);
      const double time = 1.0 * divideCeil(count, gpu.multiprocessors) *
                          (height * width + kSmallSide * (height + width));
      if (time < least_time)
        least_time = time, tiles = count, tile_rows = height, tile_columns = width;
    }
  }
  return tiles;
}

int64_t Gemm::LongestPart(DType dtype) const {
  // A tensor core adds at least this many products to a sum at once.
  const int64_t at_once = units == Units::kThreads ? 1 : 4;
  if (!IsFloat(dtype) || depth.size <= at_once * kLongestWholeSum) return depth.size;
  // Parts are short where their sums take no more than a quarter of the memory of their operands.
  const int64_t affordable = 4 * rows.size * columns.size / (rows.size + columns.size);
  return at_once * std::clamp(affordable, kSumBlock, kLongestWholeSum);
}

void Gemm::SplitDepth(int64_t tiles, int64_t longest, const Description& gpu) {
  constexpr int64_t kLeastSteps = 4;  // Of a split, to be worth storing its sums.
  const int64_t all_steps = divideCeil(depth.size, tile_depth);
  const int64_t to_fill = 2 * tiles > gpu.multiprocessors
                              ? 1
                              : std::min(2 * gpu.multiprocessors / tiles, all_steps / kLeastSteps);
  steps = divideCeil(all_steps, std::max<int64_t>(to_fill, divideCeil(depth.size, longest)));
  splits = divideCeil(all_steps, steps);
}

// Tensor cores finish a step sooner than its successor's data can arrive.
void Gemm::ChoosePipeline(int64_t blocks, const Description& gpu) {
  switch (units) {
    case Units::kThreads:
      threads = kBlockThreads, resident_blocks = 1, stages = 2;
      break;
    case Units::kWarps:
      threads =
          tile_rows * tile_columns < kLargeSide * kLargeSide ? kBlockThreads / 2 : kBlockThreads;
      resident_blocks = 2, stages = 3;
      break;
    case Units::kWarpGroups:
      // While a block waits for its product, another can start one. A block that is alone cannot
      // wait.
      threads = 2 * tile_rows;
      resident_blocks = tile_columns > kLargeSide || blocks <= gpu.multiprocessors ? 1 : 2;
      overlaps_steps = resident_blocks == 1 && steps > 1;
      stages = 3 + overlaps_steps;
      break;
  }
  stages = std::min(stages, steps + 1 + overlaps_steps);
}

}  // namespace modelc::cuda
