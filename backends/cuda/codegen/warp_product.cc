// A tile product by mma.sync. Each warp has a rectangle of the result.

#include "backends/cuda/codegen/tile_product.h"

namespace modelc::cuda {
namespace {

class WarpProduct : public TileProduct {
 public:
  WarpProduct(Function& function, const Plan& plan, DType dtype) : TileProduct(function, dtype) {
    PlaceWarps(plan);
  }

  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const override {
    return AccumulateFragments(std::move(sums), b, [&](size_t row, int64_t depth) {
      return LoadOperand(a, top_ + 8 * row, depth);
    });
  }

  Vals AccumulatePairs(const Vals& sums, const Vals& a, const SharedTile& b) const override {
    return AccumulateFragments(
        sums, b, [&](size_t row, int64_t depth) { return FragmentOf(a, row, depth); });
  }

 private:
  Vals AccumulateFragments(Vals sums, const SharedTile& b,
                           llvm::function_ref<Vals(size_t row, int64_t depth)> a) const {
    const size_t across = columns_.size();
    for (int64_t depth = 0; depth < b.depth(); depth += 2 * kAlignment / SizeOf(dtype_)) {
      llvm::SmallVector<Vals> columns;
      for (size_t column = 0; column < across; column += 4)
        columns.push_back(LoadOperand(b, left_ + 4 * column, depth));
      for (size_t row = 0; row < rows_.size(); row += 2) {
        const Vals rows = a(row, depth);
        for (size_t column = 0; column < across; column += 2) {
          const Vals& words = columns[column / 4];
          Val *const upper = &sums[row * across + column], *const lower = upper + across;
          const Vals next = function_.builder().Mma(
              dtype_, rows, {words[column / 2 % 2], words[column / 2 % 2 + 2]},
              {upper[0], upper[1], lower[0], lower[1]});
          upper[0] = next[0];
          upper[1] = next[1];
          lower[0] = next[2];
          lower[1] = next[3];
        }
      }
    }
    return sums;
  }
};

}  // namespace

std::unique_ptr<TileProduct> ProductByWarps(Function& function, const TileProduct::Plan& plan,
                                            DType dtype) {
  return std::make_unique<WarpProduct>(function, plan, dtype);
}

}  // namespace modelc::cuda
