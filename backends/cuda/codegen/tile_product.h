// A block's product of two tiles in shared memory, summed in its threads' registers.
//
// Tensor cores take f16, bf16 and, on request, f32 as tf32: each warp has a part of the result, and
// loads its fragments with ldmatrix. Any other type goes by FMA: each thread has up to 8×8 sums,
// and loads 128 bits at a time.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_TILE_PRODUCT_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_TILE_PRODUCT_H_

#include "backends/cuda/codegen/shared_tile.h"

namespace modelc::cuda {

bool UsesTensorCores(DType dtype, bool allows_tf32);

class TileProduct {
 public:
  // The rows and the columns are multiples of 64. The tiles only lend their type and their order.
  TileProduct(Function& function, int64_t rows, int64_t columns, const SharedTile& a,
              const SharedTile& b, bool allows_tf32);

  DType sum_type() const { return sum_type_; }
  Vals Zeros() const;
  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const;

  // The row of one of this thread's sums.
  const Index& RowOf(size_t sum) const { return rows_[sum / columns_.size()]; }
  // Writes the sums to a row-major matrix.
  void Store(const Vals& sums, Pointer memory, int64_t pitch) const;
  // A pitch for that with few conflicts between banks.
  static int64_t PitchFor(int64_t columns) { return columns + 8; }

 private:
  Vals AccumulateByMma(Vals sums, const SharedTile& a, const SharedTile& b) const;
  Vals AccumulateByFma(const Vals& sums, const SharedTile& a, const SharedTile& b) const;
  // Four words of the fragments of 16 lines: two halves of the lines by two halves of the depth.
  Vals LoadFragment(const SharedTile& tile, const Index& first_line, int64_t first_depth) const;

  Function& function_;
  DType sum_type_;
  bool by_mma_;
  Index warp_row_, warp_column_;
  Point rows_, columns_;  // Of this thread. It has a sum for each pair.
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_TILE_PRODUCT_H_
