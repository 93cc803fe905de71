// Takes the sums of a contraction's tiles through the rest of its fusion.
//
// The sums come from shared memory, so that the epilogue is emitted once, and moves whole rows. If
// the depth is split, they go to scratch memory instead, and a further function adds up the parts,
// in order, before the epilogue. A summary is combined down each tile, and a last function then
// combines the tiles, in order too.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_GEMM_EPILOGUE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_GEMM_EPILOGUE_H_

#include "backends/cuda/codegen/tile_product.h"
#include "backends/cuda/codegen/tiled_gemm.h"

namespace modelc::cuda {

class GemmEpilogue {
 public:
  // Asks the kernel for the scratch memory that it needs.
  GemmEpilogue(Kernel& kernel, const TiledGemm& tiled);

  // For the function of the main loop. It takes shared memory from the function's current mark on,
  // which no thread may still be using.
  void FinishTile(Function& function, const TiledGemm::Tile& tile, const TileProduct& product,
                  const Vals& sums) const;

  // Adds the functions that follow that one, if any.
  void AddLaterFunctions() const;

 private:
  // Gives the sums of each contraction, for a vector at a row and a column of the tile, and at this
  // place: a batch, a row and a column of the result.
  using SumsAt = llvm::function_ref<Vals(const Index& y, const Index& x, PointRef place)>;

  // Runs the epilogue on a tile of this size, or stores its sums as those of a split.
  void EmitRounds(Function& function, const TiledGemm::Tile& tile, const GemmTile& size,
                  bool is_split, SumsAt sums_at) const;
  void EmitElements(PointerElements& elements, PointRef place, const Vals& sums) const;
  Point ResultPoint(PointRef place) const;

  Index SplitOffset(const Index& split, size_t product, PointRef place) const;
  Vals AddSplits(Function& function, PointRef place) const;
  void EmitTotal() const;

  // The memory that has a row of partial results for each tile, for one result of a summary.
  Pointer PartsOf(Function& function, mlir::Value result) const;
  void StoreParts(Function& function, const TiledGemm::Tile& tile, const GemmTile& size,
                  llvm::ArrayRef<Val> partial) const;
  void EmitSummaries() const;

  Kernel& kernel_;
  const TiledGemm& tiled_;
  const Gemm& gemm_;
  const DType sum_type_;
  const Sizes result_shape_;  // The sizes of the batch, the rows and the columns.
  int lanes_;
  llvm::SmallVector<graph::ReduceOp> summaries_;
  Size summary_parts_ = 0;                         // The tiles down each column.
  llvm::DenseMap<mlir::Value, Size> parts_bytes_;  // Where PartsOf is, in scratch memory.
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_GEMM_EPILOGUE_H_
