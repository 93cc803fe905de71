// The schedule of a contraction: how it is cut up for the registers, the caches and the threads.
//
// A *panel* is a strip of the columns of `b`, over the whole depth. A *tile* is a few rows of the
// result under one panel, small enough that its sums stay in registers. With AVX2, the f32 product
// of a 49×256 matrix and a 256×48 one has 3 panels of 16 columns, and 9 tiles under each: 4 tiles
// of 6 rows, then 5 tiles of 5 rows. The kernel is this nest of loops:
//
//   for each batch, run of tiles of rows, and panel
//     for each block of the depth     so that this much of the panel stays in L2
//       for each tile of the run
//         for each part of the block  so that no running sum is long enough to drift
//           for the part's depth      FMAs into registers, which are then added to the totals
//         after the last block        the epilogue
//
// A tile's *totals* are its sums so far, in an array on the stack.
//
// A work item is a few tiles of a run. A call goes through all the items that it has of one run
// together, so that small items for many threads cost a single thread nothing.
//
// Vectors usually lie across the columns. If both operands lie along the depth, as those of x·wᵀ
// do, vectors may lie along the depth instead. Each result then has a register of partial sums,
// whose lanes are added up at the end. That moves neither operand, and fills the lanes even if
// there is only one column.
//
// Any size may be open. The kernel then works out the numbers of its tiles, runs and blocks when it
// starts, by the rules that serve fixed sizes. It has code for every height that a tile can have,
// so that 7 rows are still 4 + 3. The last panel of open columns is taken one vector at a time.
//
// ChooseTiling makes the choices, and LoopsOf works out what follows from them.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_TILING_H_
#define MODELC_BACKENDS_CPU_CODEGEN_TILING_H_

#include <cstdint>
#include <optional>

#include "backends/cpu/codegen/description.h"
#include "compiler/chooser.h"
#include "compiler/indexing/contraction.h"
#include "compiler/indexing/loop_nest.h"
#include "runtime/tensor_spec.h"

namespace modelc::cpu {

// What the kernel fetches of `b` before it needs it.
enum class Prefetch {
  kNothing,
  kNextPanel,    // What follows this block of the panel in memory, while the tiles use this block.
  kWithinPanel,  // What the same tile reads a few steps later.
  kBesidePanel,  // What the next columns read at the same step.
};

// The choices.
struct Tiling {
  // The lanes of a vector along the depth, or 1 if vectors lie across the columns.
  int depth_lanes = 1;
  // With vectors along the depth, a tile takes the columns of its panel this many at a time.
  int columns_at_once = 1;

  // The columns of a panel. The last panel may be narrower. If `b` is stored in panels, this is at
  // most their width.
  int width = 0;
  // How many neighbouring panels a tile spans. Each is a separate stream of reads from memory.
  int panels_per_tile = 1;

  // The rows are cut into *lines* of this many, and each line into tiles, so that no tile spans two
  // lines. A line is either all of the rows, or their last axis, such as one row of an image.
  Size line;
  // The most rows of a tile. A line has as few tiles as that allows, which differ in height by at
  // most one row.
  int height = 0;

  // How many consecutive tiles of rows make a run, and how many of those a work item. An open
  // number of tiles is shared out evenly between runs of at most this many.
  int64_t tiles_per_run = 0;
  int64_t tiles_per_item = 0;
  // Whether work items are numbered by rows and then by batch, rather than the other way round.
  bool rows_lead = false;

  // Into how many blocks the outermost loop of the depth is cut, and how many of its iterations
  // each has. Only the last block of an open loop may have fewer, and an empty loop has one block
  // too.
  Size depth_blocks = 1;
  Size block_length;
  // Whether there is a second copy of the loops for *interior* tiles: those of a convolution that
  // read no padding at any border that divides rows, and so need not test each row for it.
  bool has_interior_loops = false;

  // How many steps of the sum make one trip of the innermost loop.
  int unroll = 1;

  Prefetch prefetch = Prefetch::kNothing;
};

// How a block of the depth is cut into parts, whose sums each start from zero.
struct SumParts {
  size_t loop;     // Which loop of the depth is cut. The loops inside it run whole.
  int64_t length;  // How many of its iterations make a part.
};

// What follows from a tiling.
struct TileLoops {
  // Whether `b` is stored in panels, which are padded.
  bool is_padded = false;
  // The columns that are computed of the last panel of fixed columns. With padding, they are
  // rounded up to whole vectors.
  int last_width = 0;

  Size tiles;  // Over all the rows.
  Size tiles_per_line, tiles_per_run;
  // The first `tall_tiles` tiles of a line have `tall_height` rows, and the others one row less.
  Size tall_tiles, tall_height;
  int least_height = 0;  // Of any tile, whatever the sizes are.

  // The loops of the sum, from the outermost in. The innermost steps through `a` by a constant, and
  // crosses no border that divides rows.
  llvm::SmallVector<LoopRun> depth;
  // The same for interior tiles, if they have loops of their own. These may be fewer.
  std::optional<llvm::SmallVector<LoopRun>> interior_depth;
  // The steps of the sum in a block of the depth, unless that is a shorter last one.
  Size block_steps;
  // If a border divides rows: the most elements of `a` that the innermost loop passes over at once.
  int64_t reach = 0;
  // Absent if the whole sum is taken in registers at once.
  std::optional<SumParts> parts;
  // The type of the totals. With very many parts it is f64, or their sum would drift in its turn.
  DType total_type = DType::kF32;
};

// Its best choices follow from rules about the registers and the caches. It estimates no times.
Tiling ChooseTiling(const Contraction& contraction, const Description& cpu, Chooser& chooser);

TileLoops LoopsOf(const Contraction& contraction, const Tiling& tiling, const Description& cpu);

// Whether, for the same tap, some rows of a tile may read the padding at this border while others
// read the image. If not, the border only shortens the loop over its tap, for all rows alike.
bool DividesRows(const Contraction& contraction, const Contraction::Border& border);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_TILING_H_
