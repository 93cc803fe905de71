// A contraction as a batch of matrix products, and the schedule by which a GPU shares those out.
//
// Each of batch, rows, columns and depth is a run of the contraction's axes, so a convolution needs
// no im2col copy: a tile's elements are fetched from where they lie in the image.
//
// A block of threads computes one *tile* of the result. It walks the depth in *steps*, each of
// which multiplies kRowBytes of every row of `a` and column of `b`. Shared memory has room for the
// operands of several steps, its *stages*, so that later steps arrive while one is multiplied. With
// split-K, the depth is cut into *splits*, which separate blocks sum and a second function adds up.
//
// Take the f16 product of a 128×4096 matrix and a 4096×256 one, on 108 multiprocessors. A step is
// 64 deep, so there are 64 steps. Even the smallest tile, 64×64, makes only 8 tiles. The depth is
// therefore cut into 16 splits of 4 steps, which makes 128 blocks.
//
// With open sizes, the schedule fixes the tile, and each run works out its own splits by the same
// rules. The kernel then has code both for one split and for several.
//
// With TMA, a block is *persistent*: it has a multiprocessor to itself, and takes tile after tile.
// Two of its warp groups multiply. They are one *crew* if a tile has 128 rows. If it has 64, they
// are two crews that take the tiles alternately, so that one multiplies during the other's
// epilogue.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_GEMM_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_GEMM_H_

#include <cstdint>

#include "backends/cuda/codegen/boxes.h"
#include "backends/cuda/codegen/units.h"
#include "compiler/indexing/contraction.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {

// What is to be computed.
struct Gemm {
  // `body` is that of a contraction fusion.
  static Gemm Of(mlir::Block& body);

  DType dtype;  // Of the operands.
  LoopRun batch, rows, columns, depth;
  // Whether each operand is read along the depth, rather than along its rows or columns. It is read
  // the way that it is contiguous, if it is.
  bool a_by_depth = false, b_by_depth = false;
  // Whether a prologue computes the operand. Its threads then load it, and store it in the stage.
  bool computes_a = false, computes_b = false;
  // How many contractions share `a`. A tile has the same columns of each, side by side.
  int64_t products = 1;
  // `a` and then each `b`, if TMA can describe them all. Otherwise it is empty.
  llvm::SmallVector<StridedMatrices, 2> strided;
  // The size of the innermost axis of the columns, within which a vector of the epilogue stays.
  Size minor_columns = 1;
  // It is 0 in a run in which `a` is empty although there are rows and a depth, all in its padding.
  Size has_elements = 1;
  // The bytes of an element of the result, and of one element of each result of the widest summary.
  int64_t result_bytes = 0, summary_bytes = 0;
};

// The part of the result that one block computes. Both sides are multiples of 64.
struct GemmTile {
  int64_t rows = 0, columns = 0;
};

// The choices.
struct GemmSchedule {
  Units units = Units::kThreads;
  bool uses_tma = false;
  GemmTile tile;
  int64_t steps = 0;  // The most that a split has.
  // With open sizes, a run that would leave half of this many multiprocessors idle has more splits.
  int64_t multiprocessors_to_fill = 0;
  int64_t stages = 0;
  // Whether a step's product may still be under way during the next, which takes one of the stages.
  bool overlaps_steps = false;
  // How many blocks are to share a multiprocessor, which limits the registers of each.
  int resident_blocks = 1;
  int64_t blocks = 0;  // How many persistent ones there are, with TMA.
  // Blocks with neighbouring numbers run at the same time. They go through a *band* of this many
  // rows of tiles, column by column, so that they find parts of both operands in L2. Row by row,
  // they would share only `a`.
  int64_t band = 1;
  // In each *round* of the epilogue, every thread takes one vector. Up to this many rounds have
  // their loads under way at once.
  int64_t rounds_at_once = 1;
  // The most lanes of those vectors. Each lane holds a partial result of every summary.
  int64_t epilogue_lanes = 1;
};

// What follows from a schedule.
struct GemmLaunch {
  int threads = 0;         // That multiply a tile.
  int64_t step_depth = 0;  // In elements.
  Size splits = 0;
  Size steps = 0;  // Of each split. Those beyond the depth multiply zeros.
  // How many steps ahead of its product a step's operands are fetched.
  int64_t steps_ahead = 0;
  // With TMA, the crews of a block, and the shared memory that each has beside the stages.
  int64_t crews = 1, epilogue_bytes = 0;
};

GemmSchedule ChooseGemmSchedule(mlir::Block& body, const Settings& settings, Chooser& chooser);

GemmLaunch LaunchOf(const Gemm& gemm, const GemmSchedule& schedule);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_GEMM_H_
