// A block's product of two tiles in shared memory, summed in its threads' registers.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_TILE_PRODUCT_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_TILE_PRODUCT_H_

#include <memory>

#include "backends/cuda/codegen/shared_tile.h"
#include "backends/cuda/codegen/units.h"

namespace modelc::cuda {

class TileProduct {
 public:
  struct Plan {
    Units units;
    int64_t rows, columns;  // Multiples of 64.
    // Whether each row must lie within one warp.
    bool keeps_rows_whole = false;
    // Whether its sums must have the bits that another product gets from `b` and `a`.
    bool is_transposed = false;
  };

  // The tiles only lend their type and their order.
  static std::unique_ptr<TileProduct> Create(Function& function, const Plan& plan,
                                             const SharedTile& a, const SharedTile& b);
  virtual ~TileProduct() = default;

  // Starts sums + a · b. Until Await, the sums may only be accumulated again, and the tiles are
  // read.
  virtual Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const = 0;
  // The same from zero.
  virtual Vals Multiply(const SharedTile& a, const SharedTile& b) const {
    return Accumulate(Zeros(), a, b);
  }
  // The same with `a` in registers, where a product with whole rows left it, as pairs of 16 bits.
  virtual Vals AccumulatePairs(const Vals& sums, const Vals& a, const SharedTile& b) const;
  // Until at most `pending` products are under way.
  virtual Vals Await(Vals sums, int pending = 0) const { return sums; }

  Vals Zeros() const;
  // This thread has a sum for each pair of these, row after row.
  PointRef rows() const { return rows_; }
  PointRef columns() const { return columns_; }
  // How many of its columns are neighbours, each time.
  int run() const;
  // How many neighbouring threads have the same rows.
  int row_threads() const { return row_threads_; }

  // Visits the sums a run at a time, as vectors with their row and their columns.
  void ForRuns(const Vals& sums,
               llvm::function_ref<void(const Index&, const Index&, Val)> visit) const;
  // Writes the sums to a row-major matrix, and rounds them to its type.
  void Store(const Vals& sums, Pointer memory, int64_t pitch) const;
  // A pitch for that with few conflicts between banks.
  static int64_t PitchFor(int64_t columns) { return columns + kSumsPadding; }

 protected:
  TileProduct(Function& function, DType dtype) : function_(function), dtype_(dtype) {}

  // Gives this thread its sums of a warp's rectangle, as the tensor cores lay them out.
  void PlaceFragments(const Index& top, int64_t height, const Index& left, int64_t width);
  // The same for a block whose warps each take a rectangle, from `top_` and `left_`.
  void PlaceWarps(const Plan& plan);
  // Four words of the fragments of 16 lines: two halves of the lines by two halves of the depth.
  // Those of f32 have that type.
  Vals LoadFragment(const SharedTile& tile, const Index& first_line,
                    const Index& first_depth) const;
  // The same as tensor cores take it, with f32 rounded to tf32.
  Vals LoadOperand(const SharedTile& tile, const Index& first_line, const Index& first_depth) const;
  // The four words of `a`'s pairs that make the fragment of 16 rows and 16 of the depth.
  Vals FragmentOf(const Vals& a, size_t row, int64_t depth) const;

  Function& function_;
  DType dtype_;  // Of the operands.
  Point rows_, columns_;
  Index top_, left_;  // Of what this thread's warp, or warp group, multiplies.
  int row_threads_ = 1;
};

// Each is in a file of its own.
std::unique_ptr<TileProduct> ProductByThreads(Function& function, const TileProduct::Plan& plan,
                                              const SharedTile& a, const SharedTile& b);
std::unique_ptr<TileProduct> ProductBySplitting(Function& function, const TileProduct::Plan& plan);
std::unique_ptr<TileProduct> ProductByWarps(Function& function, const TileProduct::Plan& plan,
                                            DType dtype);
std::unique_ptr<TileProduct> ProductByWarpGroups(Function& function, const TileProduct::Plan& plan,
                                                 DType dtype);

// wgmma would cut tf32 short instead of rounding it, and takes it only with the depth contiguous.
// So before a product by warp groups, warps rewrite its `b` in place. With this call, one does 32
// lines.
void RoundForWarpGroups(Function& function, const SharedTile& b, const Index& first_line);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_TILE_PRODUCT_H_
