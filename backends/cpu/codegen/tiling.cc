#include "backends/cpu/codegen/tiling.h"

#include "backends/cpu/abi.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// Enough work items to even out between threads.
constexpr int64_t kWantedItems = 32;
// Shallower blocks would spend their time loading and storing the accumulators.
constexpr int64_t kMinBlockDepth = 128;

// The drift from adding up this many parts in f32 is still small beside that within one part.
constexpr int64_t kMostNarrowParts = 128;

// With fewer steps between two choices of pointers, it pays to test the whole tile first.
constexpr int64_t kShortInnerLoop = 32;
// Such a line has no tile of fewer than 5 rows.
constexpr int64_t kLongLine = 20;
// A core needs about this many streams from memory to get all of its bandwidth.
constexpr int64_t kStreams = 4;

int64_t Ceil(int64_t count, int64_t part) { return llvm::divideCeilSigned(count, part); }

// A divisor of `size` that is at most `most`. It is the first from `wanted` up to twice that, or
// else the last below. Rounding up comes first because too few blocks overflow the cache: the three
// rows of a 3×3 window, if two blocks are wanted, must make three and not one.
int64_t DivisorNear(int64_t size, int64_t wanted, int64_t most) {
  for (int64_t count = wanted; count <= std::min(2 * wanted, most); ++count) {
    if (size % count == 0) return count;
  }
  int64_t count = std::min({wanted, most, size});
  while (size % count != 0) --count;
  return count;
}

llvm::SmallVector<LoopRun> DepthLoops(const Contraction& contraction,
                                      llvm::ArrayRef<Contraction::Border> borders) {
  auto is_border_tap = [&](int64_t axis) {
    return llvm::any_of(borders, [&](const auto& border) { return border.tap == axis; });
  };
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Point offsets = {OffsetOf({contraction.a, points.a}), OffsetOf({contraction.b, points.b})};
  const graph::Shape order = llvm::filter_to_vector<6>(contraction.depth, [&](int64_t axis) {
    return contraction.sizes[axis] > 1 || is_border_tap(axis);
  });
  auto loops = JoinDims(order, contraction.sizes, [&](int64_t major, int64_t minor) {
    return !is_border_tap(major) && !is_border_tap(minor) &&
           llvm::all_of(offsets, [&](const Index& offset) {
             return offset.FactorOf(axes[major].AsAtom()) ==
                    offset.FirstStep(axes[minor].AsAtom()) * contraction.sizes[minor];
           });
  });
  if (llvm::any_of(borders, [&](const auto& border) {
        return DividesRows(contraction, border) &&
               llvm::is_contained(loops.back().dims, border.tap);
      })) {
    loops.emplace_back();
  }
  return loops;
}

// Cuts one block of the depth into parts of at most `most` steps.
SumParts CutIntoParts(llvm::ArrayRef<LoopRun> loops, int64_t blocks, int64_t most) {
  size_t loop = loops.size() - 1;
  while (loop > 0 && loops[loop].size <= most) {
    most /= loops[loop].size;
    --loop;
  }
  const int64_t size = loop == 0 ? loops[0].size / blocks : loops[loop].size;
  // A shorter last part would need a second copy of the loops' code.
  for (int64_t length = std::min(size, most); 4 * length >= most; --length) {
    if (size % length == 0) return {loop, length};
  }
  return {loop, std::min(size, most)};
}

bool RowsLead(const Contraction& contraction) {
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Index offset = OffsetOf({contraction.a, points.a});
  auto longest_step = [&](graph::ShapeRef role) {
    int64_t longest = 0;
    for (int64_t axis : role) {
      if (contraction.sizes[axis] > 1)
        longest = std::max(longest, offset.FirstStep(axes[axis].AsAtom()));
    }
    return longest;
  };
  return longest_step(contraction.batch) > 0 &&
         longest_step(contraction.rows) > longest_step(contraction.batch);
}

}  // namespace

bool DividesRows(const Contraction& contraction, const Contraction::Border& border) {
  return llvm::is_contained(contraction.rows, border.dim) && contraction.sizes[border.dim] > 1;
}

Tiling::Tiling(const Contraction& contraction, const Description& cpu) {
  const int64_t bytes = SizeOf(DTypeOf(contraction.b)) * contraction.step;
  const int64_t sum_bytes = SizeOf(ComputeType(DTypeOf(contraction.result)));
  const int64_t rows = contraction.Count(contraction.rows),
                columns = contraction.sizes[contraction.column];
  const int64_t total_depth = contraction.Count(contraction.depth);

  const graph::Layout packed = graph::LayoutOf(graph::TypeOf(contraction.b));
  width = std::min<int64_t>(columns, cpu.TileColumns(sum_bytes));
  const bool has_panels = packed.tile_sizes.size() > (contraction.step > 1 ? 1 : 0);
  if (has_panels) width = std::min<int64_t>(width, packed.tile_sizes.front());
  panels = Ceil(columns, width);
  last_width = columns - (panels - 1) * width;
  if (has_panels)
    last_width = std::min<int>(llvm::alignTo(last_width, cpu.vector_bytes / sum_bytes), width);

  depth = DepthLoops(contraction, contraction.borders);
  const auto loop_limits = llvm::filter_to_vector(
      contraction.borders, [&](const auto& border) { return !DividesRows(contraction, border); });
  const bool is_thin =
      depth.back().size < kShortInnerLoop && loop_limits.size() < contraction.borders.size();
  line = is_thin && contraction.sizes[contraction.rows.back()] >= kLongLine
             ? contraction.sizes[contraction.rows.back()]
             : rows;

  // 49 rows become 4 tiles of 6 and 5 of 5. A tile of 1 would be bound by the FMA's latency.
  tiles_per_line = Ceil(line, Description::kTileRows);
  tiles = rows / line * tiles_per_line;
  height = Ceil(line, tiles_per_line);
  tall_tiles = line - tiles_per_line * (height - 1);

  const int64_t panel_bytes = total_depth * width * bytes;
  if (tiles > 1) {
    depth_blocks = DivisorNear(depth[0].size, Ceil(panel_bytes, cpu.l2_bytes / 3),
                               Ceil(total_depth, kMinBlockDepth));
  }

  const bool is_long = graph::IsFloat(contraction.result) && total_depth > kSumBlock;
  if (is_long || depth_blocks > 1)
    parts = CutIntoParts(depth, depth_blocks, is_long ? kSumBlock : total_depth);
  total_type = is_long && total_depth > kMostNarrowParts * kSumBlock
                   ? DType::kF64
                   : ComputeType(DTypeOf(contraction.result));

  if (is_thin) interior_depth = parts ? depth : DepthLoops(contraction, loop_limits);

  // Even weights that would fit L2 are not there, since the model's other layers have run since
  // their last use. Only the smallest are not worth the instructions that fetch them.
  const int64_t b_bytes = graph::StorageBytes(graph::TypeOf(contraction.b));
  prefetches = b_bytes > cpu.l2_bytes / 32 && tiles > 1;
  // With a single row, the processor runs far enough ahead by itself.
  const bool is_far = b_bytes > cpu.l2_bytes / 2;
  prefetches_within = is_far && tiles == 1 && height > 1;
  if (is_far && tiles == 1) {
    panels_per_tile =
        std::clamp<int64_t>(contraction.Count(contraction.batch) * panels / kStreams / 2, 1,
                            std::min<int64_t>({kStreams, Description::kTileRows / height, panels}));
  }

  // If all panels stay in L2, a few rows go through all of them. If not, each panel is fetched from
  // afar, and should serve as many rows as it can.
  const bool panels_stay = panel_bytes * panels <= cpu.l2_bytes / 2;
  const int64_t tile_bytes =
      height * total_depth * contraction.step * SizeOf(DTypeOf(contraction.a));
  int64_t most =
      std::max<int64_t>(cpu.l2_bytes / (panels_stay ? 8 : 2) / tile_bytes, panels_stay ? 1 : 48);
  if (depth_blocks > 1)
    most = std::min(most, kMaxScratchBytes / (int64_t{height} * width * SizeOf(total_type)));
  int64_t wanted_blocks = Ceil(kWantedItems, contraction.Count(contraction.batch) * panels);
  rows_lead = RowsLead(contraction);
  if (rows_lead) wanted_blocks = std::max(wanted_blocks, std::min<int64_t>(tiles / 4, 4));
  tiles_per_item = Ceil(tiles, std::max(Ceil(tiles, most), panels_stay ? wanted_blocks : 1));
}

}  // namespace modelc::cpu
