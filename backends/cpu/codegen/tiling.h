// How a contraction is cut up for the registers, the caches and the threads.
//
//   work item:  one batch, one block of rows, one panel of columns
//     for each block of the depth     so that this part of the panel stays in L2
//       for each tile of rows
//         for each part of the block  so that no running sum is long enough to drift
//           for the part's depth      a register tile of FMAs, which is added to the tile's totals
//         after the last block        the epilogue

#ifndef MODELC_BACKENDS_CPU_CODEGEN_TILING_H_
#define MODELC_BACKENDS_CPU_CODEGEN_TILING_H_

#include "backends/cpu/codegen/description.h"
#include "compiler/indexing/contraction.h"
#include "compiler/indexing/loop_nest.h"
#include "runtime/tensor_spec.h"

namespace modelc::cpu {

// How a tile's sum is cut into parts, each of which starts from zero.
struct SumParts {
  size_t loop;     // Of the depth. The loops inside it run whole.
  int64_t length;  // How many of its iterations make a part.
};

struct Tiling {
  Tiling(const Contraction& contraction, const Description& cpu);

  int width;  // Of a panel. The last may be narrower.
  int64_t panels;
  int last_width;  // As it is computed: in whole vectors, if the panel is padded.
  // With few rows, a tile reads several panels at once: one stream cannot use all of the bandwidth.
  int panels_per_tile = 1;
  // No tile spans two lines. A line is all the rows, unless finding each one's place would cost
  // much.
  int64_t line, tiles_per_line, tiles;
  int height;  // Of the first `tall_tiles` tiles of a line. The others have one row less.
  int64_t tall_tiles;
  int64_t tiles_per_item;
  // Whether work items go by rows first, as `a` does, so that a thread meets what it wrote itself.
  bool rows_lead;

  // The loops of the sum. The last steps through `a` by a constant, and meets no border of a row.
  llvm::SmallVector<LoopRun> depth;
  // If fewer loops will do for a tile that is clear of those borders, and it pays to test for that.
  std::optional<llvm::SmallVector<LoopRun>> interior_depth;
  // Into how many blocks the first of those loops is cut.
  int64_t depth_blocks = 1;
  // Unless the registers hold the whole sum.
  std::optional<SumParts> parts;
  // Of the totals. With very many parts it is f64, or their sum would drift in its turn.
  DType total_type;

  // Whether the next panel is fetched while this one is in use, or the next steps of this one.
  bool prefetches, prefetches_within;
};

// Whether the rows of one tile may lie on both sides of the border. If not, the border only limits
// the loop over its tap.
bool DividesRows(const Contraction& contraction, const Contraction::Border& border);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_TILING_H_
