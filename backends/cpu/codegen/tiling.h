// How a contraction is cut up for the registers, the caches and the threads.
//
//   work item:  one batch, one block of rows, one panel of columns
//     for each block of the depth     so that this part of the panel stays in L2
//       for each tile of rows
//         for the depth               a register tile of FMAs
//         after the last block        the epilogue

#ifndef MODELC_BACKENDS_CPU_CODEGEN_TILING_H_
#define MODELC_BACKENDS_CPU_CODEGEN_TILING_H_

#include "backends/cpu/codegen/description.h"
#include "compiler/indexing/contraction.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cpu {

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

  // Whether the next panel is fetched while this one is in use, or the next steps of this one.
  bool prefetches, prefetches_within;
};

// Whether the rows of one tile may lie on both sides of the border. If not, the border only limits
// the loop over its tap.
bool DividesRows(const Contraction& contraction, const Contraction::Border& border);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_TILING_H_
