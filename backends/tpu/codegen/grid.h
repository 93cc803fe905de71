// How a kernel cuts up the axes that it loops over: into cores, steps, and vectors.
//
// A step works on one block, whose data is in VMEM. A vector spreads its lanes along one axis and
// its rows along another, or both along the same. The last block and the last vector along an axis
// may reach past its end: DMA leaves that part out, and whatever combines elements masks it.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_GRID_H_
#define MODELC_BACKENDS_TPU_CODEGEN_GRID_H_

#include "backends/tpu/chip.h"
#include "dialects/graph/ops.h"

namespace modelc::tpu {

struct Spread {
  // The axis whose elements should be neighbours in a vector. `order` goes from major to minor.
  static int64_t LaneAxis(graph::ShapeRef order, graph::ShapeRef sizes);

  // Puts the rows where they are best used, with `least` to `most` of them. The lanes' own axis may
  // be one of the `candidates`.
  void ChooseRows(graph::ShapeRef candidates, graph::ShapeRef sizes, int least, int most);

  // How far one vector reaches along the axis.
  int64_t Unit(int64_t axis) const {
    return (axis == row_axis ? rows : 1) * (axis == lane_axis ? kLanes : 1);
  }

  int64_t row_axis = graph::kNoDim, lane_axis = graph::kNoDim;
  int rows = kSublanes;
};

struct Grid {
  // With blocks of one vector.
  Grid(graph::ShapeRef sizes, graph::ShapeRef order, const Spread& spread);

  // The smallest block of whole vectors that holds `count` elements along the axis.
  int64_t BlockFor(int64_t axis, int64_t count) const;
  // Enlarges blocks along one of `axes` after another, to at most `elements`. Says if it did.
  bool Grow(graph::ShapeRef axes, int64_t elements);
  // Gives each core a run of blocks along the candidate that divides best.
  void Split(graph::ShapeRef candidates, int64_t most_cores);

  int64_t Blocks(int64_t axis) const { return llvm::divideCeil(sizes[axis], blocks[axis]); }
  // Of each core.
  int64_t Steps(int64_t axis) const {
    return llvm::divideCeil(Blocks(axis), axis == split ? cores : 1);
  }
  int64_t Steps() const;
  // How many steps in a row differ only along axes that `matters` rejects.
  int64_t Period(llvm::function_ref<bool(int64_t axis)> matters) const;

  graph::Shape sizes, blocks;  // By axis.
  graph::Shape order;          // The axes that the steps walk, from outermost to innermost.
  Spread spread;
  int64_t split = graph::kNoDim, cores = 1;
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_GRID_H_
