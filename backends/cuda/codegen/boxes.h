// Which matrices TMA can load, and how it is told to.
//
// TMA copies one *box* of a tensor of up to five dimensions, which a tensor map describes. Here a
// box is always a panel of a shared tile: some rows of kRowBytes, swizzled as shared_tile.h shows.
// What lies beyond the tensor arrives as zeros, so ragged edges need no code.
//
// Take the keys of attention as bf16[batch = 2, key = 300, head = 8, width = 64]. They are matrices
// with 64 columns of stride 1, 300 rows of stride 512, and a batch of 8 heads and 2 sequences.
// Their map has the sizes [64, 300, 8, 2], and for steps of 32 keys its box is [64, 32, 1, 1].

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_BOXES_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_BOXES_H_

#include <optional>

#include "backends/cuda/abi.h"
#include "compiler/chooser.h"
#include "compiler/indexing/access.h"

namespace modelc::cuda {

// The shared memory that a block which uses TMA sets aside for its mbarriers. It keeps the tiles
// after them aligned.
inline constexpr int64_t kMbarrierBytes = 1024;

// A batch of matrices in one of a kernel's buffers. Neighbouring columns are adjacent in memory.
class StridedMatrices {
 public:
  // `point` is that of an element of `tensor`, in terms of the variables of the three runs, which
  // are listed from major to minor. It gives nothing unless each variable has an aligned stride,
  // and all sizes are fixed.
  static std::optional<StridedMatrices> Of(mlir::Value tensor, PointRef point, PointRef batch,
                                           PointRef rows, PointRef columns);

  // For boxes of this many rows, which start at multiples of that. Where the rows are several
  // dimensions, not every number of them makes a box.
  std::optional<TensorMap> MapFor(int64_t box_rows) const;
  // The coordinates in such a map of an element, which may lie beyond the last row or column.
  Point CornerOf(const Index& member, const Index& row, const Index& column) const;

 private:
  struct Axis {
    int64_t size, stride;  // In elements.
  };
  using Run = llvm::SmallVector<Axis, 2>;  // From the innermost.

  // Puts what there is for each axis in the order of a map's dimensions.
  template <typename List>
  static List InMapOrder(const List& batch, const List& rows, const List& columns);

  uint32_t buffer_ = 0;
  int64_t element_bytes_ = 0;
  int64_t offset_ = 0;  // In elements.
  Run batch_, rows_, columns_;
};

// Makes the choice of this name, between "cp_async" and "tma". TMA is best wherever it is legal.
bool ChooseTma(llvm::StringRef name, bool allows_copies, bool allows_tma, Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_BOXES_H_
