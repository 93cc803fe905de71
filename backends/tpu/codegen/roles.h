// Decides how a contraction meets the arrays.
//
// An array holds a tile of `b`: one depth axis down it, and the columns across. All of a block's
// rows of `a` stream through that, so a convolution takes its pixels from a window of the image,
// once for each tap.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_ROLES_H_
#define MODELC_BACKENDS_TPU_CODEGEN_ROLES_H_

#include "backends/tpu/chip.h"
#include "compiler/indexing/contraction.h"

namespace modelc::tpu {

// How an operand's coordinates follow the axes.
class Operand {
 public:
  // The bytes that a box of the operand takes.
  struct BoxBytes {
    double held;   // In VMEM.
    double moved;  // Through DMA, which leaves out what lies beyond the tensor.
  };

  Operand(mlir::Value value, PointRef point, PointRef axes);

  bool Uses(int64_t axis) const;
  bool IsContiguousAlong(int64_t axis) const;
  // Whether going beyond the axis's end leaves the tensor, so that DMA brings zeros.
  bool EndsWith(int64_t axis, int64_t size) const;
  // Of the elements that a block reads, given its count along each axis.
  BoxBytes Bytes(graph::ShapeRef counts) const;

 private:
  mlir::RankedTensorType type_;
  int64_t element_bytes_;
  bool is_tiled_;
  llvm::SmallVector<graph::Shape> steps_;  // By dimension, then by axis.
  int64_t minor_ = graph::kNoDim;
};

struct Roles {
  static Roles Of(const Contraction& contraction, const Operand& a, const Operand& b,
                  const Chip& chip);

  // An axis of size 1 is in none of the lists.
  graph::Shape batch;
  graph::Shape rows;         // The last of them streams in whole registers.
  graph::Shape outer_depth;  // The other axes of the depth. Each element has its own weight tiles.
  int64_t depth, column;     // The axes that lie down an array, and across it.
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_ROLES_H_
