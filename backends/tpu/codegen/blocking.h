// The schedule of a contraction: the blocks in which it goes through VMEM.
//
// A *block* is a box of the contraction's axes, and a *step* multiplies one block. Within a step,
// the block of `b` is cut into *weight tiles* of the size of a systolic array. Each is pushed into
// a matrix unit, and the block's rows of `a` then stream through it. With arrays of 128×128, the
// product of a 1024×512 matrix and a 512×256 one, in blocks of 256 rows, 512 of the depth and 256
// columns, takes 4 steps, each with 4 · 2 weight tiles.
//
// An operand that fits VMEM is *resident*: it is loaded whole, before the first step, and never
// again. That is what the production compiler does, as times on real chips show. The blocks are
// then those with which a rough model of the pipeline finishes soonest.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_BLOCKING_H_
#define MODELC_BACKENDS_TPU_CODEGEN_BLOCKING_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/tpu/codegen/grid.h"
#include "backends/tpu/codegen/roles.h"
#include "backends/tpu/codegen/settings.h"

namespace modelc::tpu {

// All that a blocking depends on, of a contraction and the fusion around it.
struct BlockingProblem {
  static BlockingProblem Of(const Contraction& contraction, const Settings& settings);

  // The order in which steps walk the axes. The batch is outermost, and the depth innermost.
  graph::Shape Order(bool columns_lead) const;
  // Whether a block along the axis has to divide its size.
  bool MustDivide(int64_t axis) const;

  graph::Shape sizes;  // By axis.
  graph::Shape depth_axes;
  std::array<Operand, 2> operands;  // `a`, then `b`.
  Roles roles;
  // How many products of bf16 make up one product of the operands' type.
  int passes;
  // What the epilogue reads and writes for each element of the result.
  double epilogue_bytes;
  // What the epilogue takes for each vector register of the result.
  double epilogue_cycles;
};

// The choices.
struct Blocking {
  // The elements of a block that lie along the axis.
  int64_t Count(int64_t axis) const { return std::min(grid.blocks[axis], grid.sizes[axis]); }

  // The sizes of the blocks, their order, and their split between cores. The depth is innermost.
  Grid grid;
  std::array<bool, 2> is_resident = {};  // By operand.
};

// What follows from a blocking: the work of the matrix units in one step.
struct StepWork {
  // A part of a sum is at least one step, so a step must not be longer than a part may be.
  bool WouldDrift() const;

  int64_t weight_tiles;
  // If the weight tiles do not share out evenly between the units, the rows are cut into *chunks*,
  // and several units each stream one chunk through a copy of the same tile. A chunk is `row_chunk`
  // long on `chunked_axis`, the first axis of the rows on which a block has several elements. That
  // is kNoDim if there is none.
  int64_t chunked_axis;
  int64_t row_chunk;
  // How many times the arrays add to each sum in VMEM.
  int64_t additions;
  // Whether, over all steps, they would add often enough to drift. The sum is then taken in parts
  // of some steps each, which the vector unit adds up.
  bool sums_in_parts;
};

StepWork StepWorkOf(const BlockingProblem& problem, const Blocking& blocking, const Chip& chip);

// For one core.
struct BlockingCost {
  double cycles;
  double vmem_bytes;
};

BlockingCost EstimateCost(const BlockingProblem& problem, const Blocking& blocking,
                          const Settings& settings);

struct BlockingCandidate {
  Blocking blocking;
  BlockingCost cost;
  // Whether it has a resident operand or more than the smallest blocks, so that a search with less
  // room could find one that takes less.
  bool could_shrink;
};

// Of the blockings that a greedy search passes through, the fastest that fits, or the smallest if
// none does.
BlockingCandidate BestBlocking(const BlockingProblem& problem, const Settings& settings,
                               const Limits& limits);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_BLOCKING_H_
