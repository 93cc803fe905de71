#include "backends/cpu/codegen/tiling.h"

#include "backends/cpu/abi.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// Enough work items to even out between threads.
constexpr int64_t kWantedItems = 32;
// Shallower blocks would spend their time loading and storing the accumulators.
constexpr int64_t kMinBlockDepth = 128;

int64_t Ceil(int64_t count, int64_t part) { return llvm::divideCeilSigned(count, part); }

bool IsBorderTap(const Contraction& contraction, int64_t axis) {
  return llvm::any_of(contraction.borders, [&](const auto& border) { return border.tap == axis; });
}

}  // namespace

bool DividesRows(const Contraction& contraction, const Contraction::Border& border) {
  return llvm::is_contained(contraction.rows, border.dim) && contraction.sizes[border.dim] > 1;
}

void Tiling::ChooseDepthLoops(const Contraction& contraction) {
  IndexSpace space;
  const Point axes =
      llvm::map_to_vector<4>(contraction.sizes, [&](int64_t size) { return space.Variable(size); });
  const Contraction::Points points = contraction.At(axes);
  const Point offsets = {OffsetOf({contraction.a, points.a}), OffsetOf({contraction.b, points.b})};
  const graph::Shape order = llvm::filter_to_vector<6>(contraction.depth, [&](int64_t axis) {
    return contraction.sizes[axis] > 1 || IsBorderTap(contraction, axis);
  });
  depth = JoinDims(order, contraction.sizes, [&](int64_t major, int64_t minor) {
    return !IsBorderTap(contraction, major) && !IsBorderTap(contraction, minor) &&
           llvm::all_of(offsets, [&](const Index& offset) {
             return offset.FactorOf(axes[major].AsAtom()) ==
                    offset.FirstStep(axes[minor].AsAtom()) * contraction.sizes[minor];
           });
  });
  if (llvm::any_of(contraction.borders, [&](const auto& border) {
        return DividesRows(contraction, border) &&
               llvm::is_contained(depth.back().dims, border.tap);
      })) {
    depth.emplace_back();
  }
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

  // 49 rows become 4 tiles of 6 and 5 of 5. A tile of 1 would be bound by the FMA's latency.
  tiles = Ceil(rows, Description::kTileRows);
  height = Ceil(rows, tiles);
  tall_tiles = rows - tiles * (height - 1);

  ChooseDepthLoops(contraction);
  const int64_t panel_bytes = total_depth * width * bytes;
  if (tiles > 1) {
    depth_blocks = std::min(
        {Ceil(panel_bytes, cpu.l2_bytes / 3), depth[0].size, Ceil(total_depth, kMinBlockDepth)});
    while (depth[0].size % depth_blocks != 0) --depth_blocks;
  }

  // If all of b stays in L2, a few rows go through all panels. If not, each panel is fetched from
  // afar, and should serve as many rows as it can.
  prefetches = panel_bytes * panels > cpu.l2_bytes / 2;
  const int64_t tile_bytes =
      height * total_depth * contraction.step * SizeOf(DTypeOf(contraction.a));
  int64_t most =
      std::max<int64_t>(cpu.l2_bytes / (prefetches ? 2 : 8) / tile_bytes, prefetches ? 48 : 1);
  if (depth_blocks > 1)
    most = std::min(most, kMaxScratchBytes / (int64_t{height} * width * sum_bytes));
  const int64_t wanted_blocks = Ceil(kWantedItems, contraction.Count(contraction.batch) * panels);
  tiles_per_item = Ceil(tiles, std::max(Ceil(tiles, most), prefetches ? 1 : wanted_blocks));
}

}  // namespace modelc::cpu
