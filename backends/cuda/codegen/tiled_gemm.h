// The contractions of a kernel, cut up as gemm.h describes: what its main loop and its epilogue
// share.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_TILED_GEMM_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_TILED_GEMM_H_

#include "backends/cuda/codegen/shared_tile.h"

namespace modelc::cuda {

struct TiledGemm {
  // A block's part of the work. `top` and `left` are the first row and column of its tile.
  struct Tile {
    Index split, batch, top, left;
  };

  TiledGemm(mlir::Block& body, const GemmSchedule& schedule);

  Contraction::Points At(const Index& batch, const Index& row, const Index& column,
                         const Index& depth) const;

  // The operand that the contractions share, and the other one of one of them.
  Matrix A(Function& function, const Index& batch) const;
  Matrix B(Function& function, const Index& batch, size_t product) const;

  // The columns that a tile has of each contraction. They lie side by side in its sums.
  int64_t TileColumns() const { return schedule.tile.columns / gemm.products; }
  Size TilesDown() const { return CeilDiv(gemm.rows.size, schedule.tile.rows); }
  Size TilesAcross() const { return CeilDiv(gemm.columns.size, TileColumns()); }
  Size TileCount() const { return launch.splits * gemm.batch.size * TilesDown() * TilesAcross(); }
  // The tile of this number, among TileCount.
  Tile TileAt(IndexEmitter& indices, const Index& number) const;

  // The kernel's counts, and the sizes that its main loop derives from those.
  Sizes Counts() const;
  Sizes PaddedCounts() const;

  llvm::SmallVector<Contraction, 2> contractions;
  Gemm gemm;
  GemmSchedule schedule;
  GemmLaunch launch;

 private:
  // Adds what TMA needs to know of the operand of this number in Gemm::strided.
  Matrix WithBoxes(Matrix matrix, size_t operand, const Index& batch) const;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_TILED_GEMM_H_
