#include "backends/cpu/codegen/tiling.h"

#include <algorithm>

#include "backends/cpu/abi.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// The least depth of a block. Each block loads and stores the totals of every tile, and shallower
// blocks would spend their time on that.
constexpr int64_t kMinBlockDepth = 128;

// However shallow they become, this many blocks are too few for the sum of their sums to drift.
constexpr int64_t kFewBlocks = 8;

// The most parts whose sums are added up in f32. Up to here, the drift from adding them is small
// beside the drift within one part, which has kSumBlock terms. Beyond it, the totals are f64.
constexpr int64_t kMostNarrowParts = 128;

// Before each run of the innermost loop, every row of a tile picks a pointer: into the image, or to
// zeros for the padding. If that loop has fewer steps than this, the picking is a large share of
// the work, and it pays to test once whether the whole tile is interior.
constexpr int64_t kShortInnerLoop = 32;

// The shortest row of an image that may be a line. Cutting a short line evenly into tiles of at
// most 6 rows leaves low tiles, with too few independent sums to hide the latency of an FMA: 7 rows
// become 4 + 3, and 19 become 5 + 5 + 5 + 4. From 20 up, every tile has at least 5 rows.
constexpr int64_t kShortestLine = 20;
static_assert(Description::kTileRows == 6, "kShortestLine follows from the height of a tile");

// If the panels do not stay in L2, each run of tiles fetches its own again. A run may then have
// this many tiles to share that cost, even if their rows of `a` outgrow L2.
constexpr int64_t kTilesPerFetchedPanel = 48;

// If the panels stay in L2, the rows are cut until there are this many runs under all of them. Each
// thread then keeps to the same rows from one kernel to the next.
constexpr int64_t kWantedRuns = 32;

// With vectors along the depth, a panel of this many columns fills the lanes of the epilogue, and
// still stays in L1.
constexpr int kPanelAlongDepth = 16;
// A single column is summed along lanes from these lengths of its innermost loop and its whole
// depth. Below them, adding up the lanes costs more than it saves.
constexpr int64_t kShortestLoopInLanes = 4;
constexpr int64_t kShortestDepthInLanes = 16;

// The most tiles of a run, where their number is open. Even with a depth of a few elements, a
// longer run would save nothing.
constexpr int64_t kMostOpenTilesPerRun = 1024;

// So many threads use all the bandwidth of a typical machine's memory.
constexpr int64_t kLeastStreamingItems = 16;

// The steps of the sum in one trip of the innermost loop. Each is another copy of the tile's code.
constexpr int64_t kBestUnroll = 4;
constexpr int64_t kBestUnrollAlongDepth = 2;
constexpr int64_t kMostUnroll = 8;

int64_t Ceil(int64_t count, int64_t part) { return llvm::divideCeilSigned(count, part); }

DType SumType(const Contraction& contraction) { return ComputeType(DTypeOf(contraction.result)); }

int SumLanes(const Contraction& contraction, const Description& cpu) {
  return cpu.vector_bytes / static_cast<int>(SizeOf(SumType(contraction)));
}

// How many elements apart an operand's first two neighbours along `axis` lie.
Size StrideOf(const Contraction& contraction, mlir::Value Contraction::* operand, int64_t axis) {
  if (contraction.sizes[axis] == 1) return 0;
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Point& point = operand == &Contraction::a ? points.a : points.b;
  return OffsetOf({contraction.*operand, point}).FirstStep(axes[axis].AsAtom());
}

// Columns.

// The width of the panels in which `b` is stored, if it is. Where a step takes several elements of
// the depth, the layout has a tile for those as well, which is not a panel.
std::optional<int64_t> StoredPanelWidth(const Contraction& contraction) {
  const graph::Layout layout = graph::LayoutOf(graph::TypeOf(contraction.b));
  const size_t depth_tiles = contraction.step > 1 ? 1 : 0;
  if (layout.tile_sizes.size() <= depth_tiles) return std::nullopt;
  return layout.tile_sizes.front();
}

// As wide as the registers, the columns and the layout of `b` allow.
int WidestPanel(const Contraction& contraction, const Description& cpu) {
  const Size columns = contraction.sizes[contraction.column];
  int64_t width = cpu.TileColumns(SizeOf(SumType(contraction)));
  if (columns.is_fixed()) width = std::min(width, columns.fixed());
  return std::min(width, StoredPanelWidth(contraction).value_or(width));
}

// A vector must not straddle two of the panels in which `b` is stored. A dot-product instruction
// takes its vector as it lies in memory, so that has to be the whole width. A panel of open columns
// has to fall into equal vectors.
LegalValues LegalWidths(const Contraction& contraction, int widest) {
  if (contraction.step > 1) return LegalValues::OneOf(widest);
  const std::optional<int64_t> stored = StoredPanelWidth(contraction);
  if (!stored) {
    return contraction.sizes[contraction.column].is_open() ? LegalValues::Divisors(widest)
                                                           : LegalValues::Range(1, widest);
  }
  return *stored == widest ? LegalValues::Divisors(widest) : LegalValues::OneOf(widest);
}

// This and the next are for the typical sizes.
int64_t PanelCount(const Contraction& contraction, int width) {
  return Ceil(contraction.sizes[contraction.column].typical(), width);
}

int64_t PanelBytes(const Contraction& contraction, int width) {
  return contraction.Count(contraction.depth).typical() * contraction.step * width *
         SizeOf(DTypeOf(contraction.b));
}

int LastPanelWidth(const Contraction& contraction, int width, const Description& cpu) {
  const Size columns = contraction.sizes[contraction.column];
  if (columns.is_open()) return width;
  const int rest = columns.fixed() - (PanelCount(contraction, width) - 1) * width;
  if (!StoredPanelWidth(contraction)) return rest;
  return std::min<int>(llvm::alignTo(rest, SumLanes(contraction, cpu)), width);
}

// Whether the columns are those of a plain matrix, so that a panel does not lie together.
bool HasPlainRows(const Contraction& contraction, int width) {
  return !StoredPanelWidth(contraction) &&
         !SurelyAtMost(contraction.sizes[contraction.column], width);
}

// Rows.

Size TileCount(const Contraction& contraction, const Tiling& tiling) {
  const bool is_one_line = tiling.line == contraction.Count(contraction.rows);
  const Size lines =
      is_one_line ? 1 : contraction.Count(graph::ShapeRef(contraction.rows).drop_back());
  return lines * CeilDiv(tiling.line, tiling.height);
}

// Of the tiles of a line that is not empty.
int LeastHeight(Size line, int height) {
  auto least_of = [&](int64_t rows) { return static_cast<int>(rows / Ceil(rows, height)); };
  if (line.is_fixed()) return least_of(line.fixed());
  // From height² rows on, the short tiles have just one row less than `height`.
  int least = std::max(height - 1, 1);
  for (int64_t rows = std::max(line.least(), line.Multiple()); rows < height * height; ++rows)
    least = std::min(least, least_of(rows));
  return least;
}

// Beside a short innermost loop, the divisions that find each row's pixel cost much. The rows of a
// tile that stays within one row of the image need none of their own.
Size ChooseLine(const Contraction& contraction, bool has_short_loop, Chooser& chooser) {
  const Size rows = contraction.Count(contraction.rows);
  const Size last_axis =
      contraction.rows.empty() ? rows : contraction.sizes[contraction.rows.back()];
  const bool is_last_best = has_short_loop && last_axis.typical() >= kShortestLine;
  if (rows.is_open()) {
    const bool is_last = chooser.Flag("short_lines", /*is_free=*/last_axis != rows, is_last_best);
    return is_last ? last_axis : rows;
  }
  return chooser.Number("line_rows", LegalValues::OneOf({last_axis.fixed(), rows.fixed()}),
                        (is_last_best ? last_axis : rows).fixed());
}

// The best height is the one that cuts a line evenly into the fewest tiles.
int ChooseHeight(Size line, Chooser& chooser) {
  auto evened = [&](int64_t height) {
    return line.is_open() ? height : Ceil(line.fixed(), Ceil(line.fixed(), height));
  };
  const int64_t most = std::clamp<int64_t>(line.most(), 1, Description::kTileRows);
  return evened(chooser.Number("tile_rows", LegalValues::Range(1, most), evened(most)));
}

// Whether the rows lie further apart in `a` than the batches do. Work items then go in that order
// too, so that a thread tends to read the part of `a` that it wrote in the kernel before.
bool RowsLead(const Contraction& contraction) {
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Index offset = OffsetOf({contraction.a, points.a});
  auto longest_step = [&](graph::ShapeRef role) {
    int64_t longest = 0;
    for (int64_t axis : role) {
      if (contraction.sizes[axis] != 1)
        longest = std::max(longest, offset.FirstStep(axes[axis].AsAtom()).typical());
    }
    return longest;
  };
  return longest_step(contraction.batch) > 0 &&
         longest_step(contraction.rows) > longest_step(contraction.batch);
}

// The depth.

// The borders that are the same for all rows of a tile, which even an interior tile has to heed.
llvm::SmallVector<Contraction::Border> SharedBorders(const Contraction& contraction) {
  llvm::SmallVector<Contraction::Border> shared;
  for (const Contraction::Border& border : contraction.borders) {
    if (!DividesRows(contraction, border)) shared.push_back(border);
  }
  return shared;
}

// How many elements of `a` one iteration of the loop moves on.
Size StrideInA(const Contraction& contraction, const LoopRun& loop) {
  return loop.dims.empty() ? 0 : StrideOf(contraction, &Contraction::a, loop.dims.back());
}

// The fewest loops that walk the depth. Two axes share a loop if both operands step through them as
// through one. A tap that may cross one of `borders` always has a loop of its own.
llvm::SmallVector<LoopRun> DepthLoops(const Contraction& contraction,
                                      llvm::ArrayRef<Contraction::Border> borders) {
  auto is_border_tap = [&](int64_t axis) {
    return llvm::any_of(borders, [&](const auto& border) { return border.tap == axis; });
  };
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Point offsets = {OffsetOf({contraction.a, points.a}), OffsetOf({contraction.b, points.b})};
  const graph::Shape order = llvm::filter_to_vector<6>(contraction.depth, [&](int64_t axis) {
    return contraction.sizes[axis] != 1 || is_border_tap(axis);
  });
  auto loops = JoinDims(order, contraction.sizes, [&](int64_t major, int64_t minor) {
    return !is_border_tap(major) && !is_border_tap(minor) &&
           llvm::all_of(offsets, [&](const Index& offset) {
             return offset.FactorOf(axes[major].AsAtom()) ==
                    offset.FirstStep(axes[minor].AsAtom()) * contraction.sizes[minor];
           });
  });
  // Rows pick their pointers outside the innermost loop, so no row may enter the padding within it.
  // Nor may its stride be open, since a row in the padding steps through a fixed array of zeros.
  // In either case, a loop of a single step goes inside.
  const bool needs_single_step = llvm::any_of(borders, [&](const auto& border) {
    return DividesRows(contraction, border) && (llvm::is_contained(loops.back().dims, border.tap) ||
                                                StrideInA(contraction, loops.back()).is_open());
  });
  if (needs_single_step) loops.emplace_back();
  return loops;
}

bool LiesAlongDepth(const Contraction& contraction, const LoopRun& innermost) {
  return contraction.step == 1 && innermost.size != 1 &&
         graph::LayoutOf(graph::TypeOf(contraction.a)).tiled_dims.empty() &&
         !StoredPanelWidth(contraction) &&
         StrideOf(contraction, &Contraction::a, innermost.dims.back()) == 1 &&
         StrideOf(contraction, &Contraction::b, innermost.dims.back()) == 1 &&
         llvm::none_of(contraction.borders, [&](const Contraction::Border& border) {
           return llvm::is_contained(innermost.dims, border.tap);
         });
}

// With several columns, `b` lies along the depth only if the layouts were chosen for that.
int ChooseDepthLanes(const Contraction& contraction, const LoopRun& innermost,
                     const Description& cpu, Chooser& chooser) {
  int most = 1;
  if (LiesAlongDepth(contraction, innermost))
    most = llvm::PowerOf2Ceil(std::min<int64_t>(innermost.size.most(), SumLanes(contraction, cpu)));
  const bool pays = contraction.sizes[contraction.column] != 1 ||
                    (innermost.size.most() >= kShortestLoopInLanes &&
                     contraction.Count(contraction.depth).most() >= kShortestDepthInLanes);
  return chooser.Number("depth_lanes", LegalValues::Doublings(1, most), pays ? most : 1);
}

int64_t MostDepthBlocks(const Contraction& contraction) {
  return Ceil(contraction.Count(contraction.depth).typical(), kMinBlockDepth);
}

// Enough blocks that one block of a panel takes a third of L2. They must divide the outermost loop,
// of `outer_size` iterations, evenly. Rounding their number up comes first, because too few
// overflow the cache: if two are wanted, the three rows of a 3×3 window must make three blocks and
// not one.
int64_t BestDepthBlocks(const Contraction& contraction, int width, int64_t outer_size,
                        const Description& cpu) {
  const int64_t wanted = Ceil(PanelBytes(contraction, width), cpu.l2_bytes / 3);
  const int64_t most = MostDepthBlocks(contraction);
  for (int64_t blocks = wanted; blocks <= std::min(2 * wanted, most); ++blocks) {
    if (outer_size % blocks == 0) return blocks;
  }
  int64_t blocks = std::min({wanted, most, outer_size});
  while (outer_size % blocks != 0) --blocks;
  return blocks;
}

// The iterations of an open outermost loop in a block, which likewise takes a third of L2 at most.
int64_t ChooseOpenBlockLength(const Contraction& contraction, int width,
                              llvm::ArrayRef<LoopRun> loops, const Description& cpu,
                              Chooser& chooser) {
  int64_t steps = 1;  // Of one iteration.
  for (const LoopRun& loop : loops.drop_front()) steps *= loop.size.typical();
  const int64_t bytes = steps * contraction.step * width * SizeOf(DTypeOf(contraction.b));
  const int64_t best = llvm::bit_floor<uint64_t>(std::max<int64_t>(cpu.l2_bytes / 3 / bytes, 1));
  const int64_t least = std::min(Ceil(kMinBlockDepth, steps), best);
  return chooser.Number("block_length", LegalValues::Range(least, best), best);
}

// A single tile reads a panel only once, and gains nothing from keeping a block of it in L2.
void ChooseDepthBlocks(const Contraction& contraction, llvm::ArrayRef<LoopRun> loops,
                       const Description& cpu, Chooser& chooser, Tiling& tiling) {
  const Size outer = loops[0].size;
  const bool shares_panels = TileCount(contraction, tiling) != 1;
  tiling.block_length = outer;
  if (outer.is_fixed()) {
    tiling.depth_blocks = chooser.Number(
        "depth_blocks",
        LegalValues::Divisors(outer.fixed(), std::max(MostDepthBlocks(contraction), kFewBlocks)),
        shares_panels ? BestDepthBlocks(contraction, tiling.width, outer.fixed(), cpu) : 1);
    tiling.block_length = outer / tiling.depth_blocks;
  } else if (shares_panels) {
    const int64_t length = ChooseOpenBlockLength(contraction, tiling.width, loops, cpu, chooser);
    if (SurelyAtMost(outer, length)) return;
    tiling.depth_blocks = MaxSize(CeilDiv(outer, length), 1);
    tiling.block_length = length;
  }
}

// Whether one running sum over the whole depth could drift.
bool IsLongSum(const Contraction& contraction) {
  return graph::IsFloat(contraction.result) &&
         contraction.Count(contraction.depth).most() > kSumBlock;
}

// An open loop may turn out short, and each run of it is a part, so there may be any number.
DType TotalType(const Contraction& contraction) {
  const Size depth = contraction.Count(contraction.depth);
  const bool has_many_parts =
      IsLongSum(contraction) && (depth.is_open() || depth.fixed() > kMostNarrowParts * kSumBlock);
  return has_many_parts ? DType::kF64 : SumType(contraction);
}

// Cuts a block of the depth into parts of at most kSumBlock steps. With loops of 3, 3 and 256
// iterations and at most 1024 steps, a part is one iteration of the outermost loop.
SumParts CutIntoParts(llvm::ArrayRef<LoopRun> loops, Size block_length) {
  // Go outwards past the loops that fit in a part whole. `most` counts iterations of `loop`.
  size_t loop = loops.size() - 1;
  int64_t most = kSumBlock;
  while (loop > 0 && loops[loop].size.most() <= most) {
    most /= loops[loop].size.most();
    --loop;
  }
  MODELC_ASSERT(most >= 1 && "a part holds at least one iteration of the loop that is cut");
  const Size size = loop == 0 ? block_length : loops[loop].size;
  const int64_t longest = std::min(size.most(), most);
  // A shorter last part of a fixed loop needs a second copy of the loops' code. Avoid it, unless
  // the parts would have to shrink to less than a quarter of what is allowed.
  for (int64_t length = longest; size.is_fixed() && 4 * length >= most; --length) {
    if (size.IsMultipleOf(length)) return {loop, length};
  }
  return {loop, longest};
}

// Memory and threads. Each of these reads the choices that ChooseTiling has made before it.

// Whether `b` is too large to be found in L2.
bool ComesFromAfar(const Contraction& contraction, const Description& cpu) {
  return graph::TypicalBytes(graph::TypeOf(contraction.b)) > cpu.l2_bytes / 2;
}

Prefetch BestPrefetch(const Contraction& contraction, const Tiling& tiling,
                      const Description& cpu) {
  if (tiling.depth_lanes > 1) {
    // Below this, the processor fetches the few columns of a tile well enough by itself.
    const bool is_large = graph::TypicalBytes(graph::TypeOf(contraction.b)) > 4 * cpu.l2_bytes;
    return is_large ? Prefetch::kBesidePanel : Prefetch::kNothing;
  }
  if (HasPlainRows(contraction, tiling.width))
    return ComesFromAfar(contraction, cpu) ? Prefetch::kWithinPanel : Prefetch::kNothing;
  if (TileCount(contraction, tiling) != 1) {
    // Even weights that would fit L2 are not there, since the model's other layers have run since
    // their last use. Only the smallest are not worth the instructions that fetch them.
    const bool is_small = graph::TypicalBytes(graph::TypeOf(contraction.b)) <= cpu.l2_bytes / 32;
    return is_small ? Prefetch::kNothing : Prefetch::kNextPanel;
  }
  // With a single row, the processor runs far enough ahead by itself.
  return ComesFromAfar(contraction, cpu) && tiling.height > 1 ? Prefetch::kWithinPanel
                                                              : Prefetch::kNothing;
}

Prefetch ChoosePrefetch(const Contraction& contraction, const Tiling& tiling,
                        const Description& cpu, Chooser& chooser) {
  // In the order of the enumeration.
  constexpr llvm::StringRef kWords[] = {"nothing", "next_panel", "within_panel", "beside_panel"};
  const Prefetch best = BestPrefetch(contraction, tiling, cpu);
  const llvm::StringRef word = chooser.Word("prefetch", kWords, kWords[static_cast<int>(best)]);
  return static_cast<Prefetch>(llvm::find(kWords, word) - kWords);
}

// The sums of a tile have to fit the registers.
int64_t MostPanelsPerTile(const Contraction& contraction, const Tiling& tiling) {
  if (tiling.depth_lanes > 1 || contraction.sizes[contraction.column].is_open()) return 1;
  return std::min<int64_t>(Description::kTileRows / tiling.height,
                           PanelCount(contraction, tiling.width));
}

// With one tile of rows, each element of `b` is used once, and the time goes into reading it. A low
// tile has registers to spare for further panels, as long as enough work items remain.
int BestPanelsPerTile(const Contraction& contraction, const Tiling& tiling,
                      const Description& cpu) {
  if (!ComesFromAfar(contraction, cpu) || TileCount(contraction, tiling) != 1) return 1;
  const int64_t panels = PanelCount(contraction, tiling.width);
  const int64_t most = std::min(cpu.memory_streams, MostPanelsPerTile(contraction, tiling));
  const int64_t batch = contraction.Count(contraction.batch).typical();
  return std::clamp<int64_t>(batch * panels / kLeastStreamingItems, 1, most);
}

// With several blocks of the depth, the totals of all a run's tiles wait on the stack from one
// block to the next.
int64_t MostTilesPerRun(const Contraction& contraction, const Tiling& tiling) {
  const Size count = TileCount(contraction, tiling);
  const int64_t tiles = count.is_open() ? kMostOpenTilesPerRun : count.fixed();
  if (tiling.depth_blocks == 1) return tiles;
  const int64_t totals_bytes = tiling.height * llvm::PowerOf2Ceil(tiling.width) *
                               tiling.panels_per_tile * SizeOf(TotalType(contraction));
  return std::min(tiles, kMaxScratchBytes / totals_bytes);
}

bool PanelsStay(const Contraction& contraction, const Tiling& tiling, const Description& cpu) {
  return PanelBytes(contraction, tiling.width) * PanelCount(contraction, tiling.width) <=
         cpu.l2_bytes / 2;
}

// Shares the tiles out evenly between runs of at most `most_tiles`. Further runs cost little only
// if the panels stay in L2.
Size EvenTilesPerRun(const Contraction& contraction, const Tiling& tiling, int64_t most_tiles,
                     const Description& cpu) {
  const Size tiles = TileCount(contraction, tiling);
  Size runs = CeilDiv(tiles, most_tiles);
  if (PanelsStay(contraction, tiling, cpu)) {
    const int64_t batch = contraction.Count(contraction.batch).typical();
    runs = MaxSize(runs, Ceil(kWantedRuns, batch * PanelCount(contraction, tiling.width)));
    // Going by rows first means nothing unless there are several runs of rows.
    if (tiling.rows_lead) runs = MaxSize(runs, MinSize(tiles / 4, 4));
  }
  return MaxSize(CeilDiv(tiles, runs), 1);
}

// If all panels stay in L2 together, a run takes few rows, which then go through every panel
// while they are in the cache too. If not, a panel is fetched for each run, and should serve as
// many rows as it can.
int64_t BestTilesPerRun(const Contraction& contraction, const Tiling& tiling,
                        const Description& cpu) {
  // A run's rows of `a` get an eighth of L2 beside all the panels, or half of it beside one.
  const int64_t tile_bytes_of_a = tiling.height * contraction.Count(contraction.depth).typical() *
                                  contraction.step * SizeOf(DTypeOf(contraction.a));
  int64_t most_tiles =
      PanelsStay(contraction, tiling, cpu)
          ? std::max<int64_t>(cpu.l2_bytes / 8 / tile_bytes_of_a, 1)
          : std::max<int64_t>(cpu.l2_bytes / 2 / tile_bytes_of_a, kTilesPerFetchedPanel);
  most_tiles = std::min(most_tiles, MostTilesPerRun(contraction, tiling));
  if (TileCount(contraction, tiling).is_open()) return most_tiles;
  return EvenTilesPerRun(contraction, tiling, most_tiles, cpu).fixed();
}

// A call merges the items that it has of a run, so small items cost next to nothing.
int64_t BestTilesPerItem(const Contraction& contraction, const Tiling& tiling,
                         const Description& cpu) {
  const Size tiles = TileCount(contraction, tiling);
  if (tiles.is_open()) return 1;
  const int64_t runs = contraction.Count(contraction.batch).typical() *
                       Ceil(tiles.fixed(), tiling.tiles_per_run) *
                       PanelCount(contraction, tiling.width * tiling.panels_per_tile);
  return Ceil(tiling.tiles_per_run, Ceil(cpu.wanted_items, runs));
}

bool SomeBorderDividesRows(const Contraction& contraction) {
  return llvm::any_of(contraction.borders,
                      [&](const auto& border) { return DividesRows(contraction, border); });
}

}  // namespace

bool DividesRows(const Contraction& contraction, const Contraction::Border& border) {
  return llvm::is_contained(contraction.rows, border.dim) && contraction.sizes[border.dim] != 1;
}

Tiling ChooseTiling(const Contraction& contraction, const Description& cpu, Chooser& chooser) {
  const llvm::SmallVector<LoopRun> depth = DepthLoops(contraction, contraction.borders);
  Tiling tiling;
  const int widest = WidestPanel(contraction, cpu);
  tiling.depth_lanes = ChooseDepthLanes(contraction, depth.back(), cpu, chooser);
  const bool is_along_depth = tiling.depth_lanes > 1;
  tiling.width = chooser.Number("panel_columns", LegalWidths(contraction, widest),
                                is_along_depth ? std::min(widest, kPanelAlongDepth) : widest);
  if (is_along_depth) {
    // Each column takes the registers that a vector of columns otherwise does.
    const int most =
        std::min({tiling.width, tiling.depth_lanes, cpu.TileColumns(cpu.vector_bytes)});
    tiling.columns_at_once = chooser.Number("columns_at_once", LegalValues::Range(1, most), most);
  }

  const bool tests_rows = SomeBorderDividesRows(contraction);
  tiling.has_interior_loops = chooser.Flag(
      "interior_loops", /*is_free=*/tests_rows,
      tests_rows && depth.back().size.typical() < kShortInnerLoop * tiling.depth_lanes);
  tiling.line = ChooseLine(contraction, tiling.has_interior_loops, chooser);
  tiling.height = ChooseHeight(tiling.line, chooser);

  ChooseDepthBlocks(contraction, depth, cpu, chooser, tiling);
  tiling.unroll = chooser.Number("unroll", LegalValues::Range(1, kMostUnroll),
                                 is_along_depth ? kBestUnrollAlongDepth : kBestUnroll);

  tiling.prefetch = ChoosePrefetch(contraction, tiling, cpu, chooser);
  tiling.panels_per_tile = chooser.Number(
      "panels_per_tile", LegalValues::Range(1, MostPanelsPerTile(contraction, tiling)),
      BestPanelsPerTile(contraction, tiling, cpu));
  tiling.rows_lead = chooser.Flag("rows_lead", /*is_free=*/true, RowsLead(contraction));
  tiling.tiles_per_run =
      chooser.Number("tiles_per_run", LegalValues::Range(1, MostTilesPerRun(contraction, tiling)),
                     BestTilesPerRun(contraction, tiling, cpu));
  tiling.tiles_per_item =
      chooser.Number("tiles_per_item", LegalValues::Range(1, tiling.tiles_per_run),
                     BestTilesPerItem(contraction, tiling, cpu));
  return tiling;
}

TileLoops LoopsOf(const Contraction& contraction, const Tiling& tiling, const Description& cpu) {
  MODELC_ASSERT(tiling.width >= 1 && tiling.width <= WidestPanel(contraction, cpu) &&
                "a panel fits the registers and the layout of b");
  MODELC_ASSERT(tiling.height >= 1 && "every tile has a row");
  MODELC_ASSERT(tiling.height * tiling.panels_per_tile <= Description::kTileRows &&
                "the sums of a tile fit the registers");
  MODELC_ASSERT(tiling.tiles_per_item >= 1 && "every work item has a tile");
  MODELC_ASSERT((!tiling.has_interior_loops ||
                 SharedBorders(contraction).size() < contraction.borders.size()) &&
                "interior loops need a border that divides rows");

  TileLoops loops;
  loops.is_padded = StoredPanelWidth(contraction).has_value();
  loops.last_width = LastPanelWidth(contraction, tiling.width, cpu);

  // The rows are shared out evenly. If 49 rows became 8 tiles of 6 and one of 1, that last tile
  // would be bound by the latency of an FMA.
  loops.tiles = TileCount(contraction, tiling);
  loops.tiles_per_line = CeilDiv(tiling.line, tiling.height);
  loops.tall_height = CeilDiv(tiling.line, loops.tiles_per_line);
  loops.tall_tiles = tiling.line - loops.tiles_per_line * (loops.tall_height - 1);
  loops.least_height = LeastHeight(tiling.line, tiling.height);
  loops.tiles_per_run = loops.tiles.is_open()
                            ? EvenTilesPerRun(contraction, tiling, tiling.tiles_per_run, cpu)
                            : tiling.tiles_per_run;

  loops.depth = DepthLoops(contraction, contraction.borders);
  loops.block_steps = MinSize(tiling.block_length, loops.depth[0].size);
  for (const LoopRun& loop : llvm::drop_begin(loops.depth)) loops.block_steps *= loop.size;

  // Parts also keep an open innermost loop within the zeros that a row in the padding reads.
  const LoopRun& innermost = loops.depth.back();
  const bool tests_rows = SomeBorderDividesRows(contraction);
  if (tests_rows) {
    const int64_t steps = innermost.size.is_open() ? kSumBlock : innermost.size.fixed();
    loops.reach = (steps - 1) * StrideInA(contraction, innermost).fixed() + contraction.step;
  }
  if (IsLongSum(contraction) || (tests_rows && innermost.size.is_open())) {
    loops.parts = CutIntoParts(loops.depth, tiling.block_length);
  } else if (tiling.depth_blocks != 1) {
    // Each block is one part.
    loops.parts = {.loop = 0, .length = tiling.block_length.fixed()};
  }
  loops.total_type = TotalType(contraction);

  // `parts` names a loop by its position, so with parts the interior has to keep the same loops.
  if (tiling.has_interior_loops) {
    loops.interior_depth =
        loops.parts ? loops.depth : DepthLoops(contraction, SharedBorders(contraction));
  }
  return loops;
}

}  // namespace modelc::cpu
