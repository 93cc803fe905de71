// A tile product by mma.sync. Each warp has a rectangle of the result.

#include "backends/cuda/codegen/tile_product.h"

namespace modelc::cuda {
namespace {

class WarpProduct : public TileProduct {
 public:
  // The squarer the rectangles, the fewer fragments are loaded.
  WarpProduct(Function& function, const Plan& plan, DType dtype) : TileProduct(function, dtype) {
    const int64_t warps = function.threads() / kWarpSize;
    int64_t across = 1;
    while (!plan.keeps_rows_whole && plan.columns / across > plan.rows * across / warps)
      across *= 2;
    const int64_t height = plan.rows * across / warps, width = plan.columns / across;
    const Index warp = function.thread() / kWarpSize;
    top_ = warp / across * height;
    left_ = warp % across * width;
    PlaceFragments(top_, height, left_, width);
  }

  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const override {
    return AccumulateFragments(std::move(sums), b, [&](size_t row, int64_t depth) {
      return LoadFragment(a, top_ + 8 * row, depth);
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
        columns.push_back(LoadFragment(b, left_ + 4 * column, depth));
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

  // Four words of the fragments of 16 lines: two halves of the lines by two halves of the depth.
  Vals LoadFragment(const SharedTile& tile, const Index& first_line, int64_t first_depth) const {
    Builder& builder = function_.builder();
    const Index lane = function_.thread() % kWarpSize;
    const int64_t half = kAlignment / SizeOf(dtype_);
    const Index line = first_line + lane / 8 % 2 * 8, depth = lane / 16 * half + first_depth;
    Vals words;
    if (tile.depth_is_minor()) {
      words = builder.LoadMatrices(tile.At(line + lane % 8, depth), /*transposed=*/false);
    } else if (dtype_ != DType::kF32) {
      words = builder.LoadMatrices(tile.At(line, depth + lane % 8), /*transposed=*/true);
    } else {
      for (int64_t word = 0; word < 4; ++word)
        words.push_back(tile.Load(first_line + lane / 4 + word % 2 * 8,
                                  lane % 4 + word / 2 * half + first_depth));
    }
    if (dtype_ != DType::kF32) return words;
    return llvm::map_to_vector<2>(
        words, [&](Val word) { return builder.RoundToTf32(Bitcast(word, DType::kF32)); });
  }

  Index top_, left_;  // Of this warp's rectangle.
};

}  // namespace

std::unique_ptr<TileProduct> ProductByWarps(Function& function, const TileProduct::Plan& plan,
                                            DType dtype) {
  return std::make_unique<WarpProduct>(function, plan, dtype);
}

}  // namespace modelc::cuda
