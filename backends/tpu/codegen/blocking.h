// Decides the blocks in which a contraction goes through VMEM.
//
// An operand that fits VMEM is loaded whole, before the first step, and never again. That is what
// the production compiler does, as times on real chips show. The blocks are then those with which a
// rough model of the pipeline finishes soonest.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_BLOCKING_H_
#define MODELC_BACKENDS_TPU_CODEGEN_BLOCKING_H_

#include <array>

#include "backends/tpu/codegen/kernel.h"
#include "backends/tpu/codegen/roles.h"

namespace modelc::tpu {

struct Blocking {
  static Blocking Of(Kernel& kernel, const Contraction& contraction, int passes);

  // The elements of a block that lie along the axis.
  int64_t Count(int64_t axis) const { return std::min(grid.blocks[axis], grid.sizes[axis]); }
  // Weight tiles in a step.
  int64_t Tiles(const Chip& chip) const;
  // With too few tiles for the units, they share the rows: this many each, of `ChunkedAxis`.
  int64_t RowChunk(const Chip& chip) const;
  int64_t ChunkedAxis() const;
  // How many times the arrays add to each sum in VMEM: in one step, or in all.
  int64_t Additions(const Chip& chip, bool in_all) const;
  // Whether that is often enough to drift. The sum is then taken in parts of some steps each, which
  // the vector unit adds up.
  bool SumsInParts(const Chip& chip) const;

  Roles roles;
  Grid grid;  // Its innermost axes are the depth.
  int passes;
  std::array<bool, 2> is_resident = {};
  bool has_grown = false;
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_BLOCKING_H_
