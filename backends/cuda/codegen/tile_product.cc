#include "backends/cuda/codegen/tile_product.h"

#include "compiler/codegen/arithmetic.h"

namespace modelc::cuda {

std::unique_ptr<TileProduct> TileProduct::Create(Function& function, const Plan& plan,
                                                 const SharedTile& a, const SharedTile& b) {
  switch (plan.units) {
      // clang-format off
    case Units::kThreads: return ProductByThreads(function, plan, a, b);
    case Units::kSplitWarps: return ProductBySplitting(function, plan);
    case Units::kWarps: return ProductByWarps(function, plan, a.dtype());
    case Units::kWarpGroups: return ProductByWarpGroups(function, plan, a.dtype());
      // clang-format on
  }
}

Vals TileProduct::AccumulatePairs(const Vals&, const Vals&, const SharedTile&) const {
  llvm_unreachable("only tensor cores take pairs");
}

Vals TileProduct::Zeros() const {
  return Vals(rows_.size() * columns_.size(), function_.builder().Zero(ComputeType(dtype_)));
}

int TileProduct::run() const {
  int run = 1;
  while (run < std::ssize(columns_) && columns_[run] == columns_[0] + run) ++run;
  return run;
}

void TileProduct::ForRuns(const Vals& sums,
                          llvm::function_ref<void(const Index&, const Index&, Val)> visit) const {
  const int lanes = run();
  for (size_t sum = 0; sum < sums.size(); sum += lanes) {
    visit(rows_[sum / columns_.size()],
          columns_[sum % columns_.size()] + function_.indices().Lane(lanes),
          FromLanes(llvm::ArrayRef(sums).slice(sum, lanes)));
  }
}

void TileProduct::Store(const Vals& sums, Pointer memory, int64_t pitch) const {
  ForRuns(sums, [&](const Index& row, const Index& columns, Val vector) {
    function_.indices().Store(memory, row * pitch + columns, Convert(vector, memory.dtype));
  });
}

// Of each 16×8 result, a thread has two neighbours in a row, and the two 8 rows below.
void TileProduct::PlaceFragments(const Index& top, int64_t height, const Index& left,
                                 int64_t width) {
  const Index lane = function_.thread() % kWarpSize;
  row_threads_ = 4;
  for (int64_t row = 0; row < height; row += 8) rows_.push_back(top + row + lane / 4);
  for (int64_t i = 0; i < width / 4; ++i)
    columns_.push_back(left + i / 2 * 8 + lane % 4 * 2 + i % 2);
}

// The squarer the rectangles, the fewer fragments are loaded.
void TileProduct::PlaceWarps(const Plan& plan) {
  const int64_t warps = function_.threads() / kWarpSize;
  int64_t across = 1;
  while (!plan.keeps_rows_whole && plan.columns / across > plan.rows * across / warps) across *= 2;
  const int64_t height = plan.rows * across / warps, width = plan.columns / across;
  const Index warp = function_.thread() / kWarpSize;
  top_ = warp / across * height;
  left_ = warp % across * width;
  PlaceFragments(top_, height, left_, width);
}

Vals TileProduct::LoadFragment(const SharedTile& tile, const Index& first_line,
                               const Index& first_depth) const {
  Builder& builder = function_.builder();
  const Index lane = function_.thread() % kWarpSize;
  const int64_t half = kAlignment / SizeOf(dtype_);
  const Index line = first_line + lane / 8 % 2 * 8, depth = lane / 16 * half + first_depth;
  if (tile.depth_is_minor()) {
    const Vals words = builder.LoadMatrices(tile.At(line + lane % 8, depth), /*transposed=*/false);
    if (dtype_ != DType::kF32) return words;
    return llvm::map_to_vector<2>(words, [](Val word) { return Bitcast(word, DType::kF32); });
  }
  if (dtype_ != DType::kF32)
    return builder.LoadMatrices(tile.At(line, depth + lane % 8), /*transposed=*/true);
  return llvm::map_to_vector<2>(llvm::seq<int64_t>(4), [&](int64_t word) {
    return tile.Load(first_line + lane / 4 + word % 2 * 8,
                     lane % 4 + word / 2 * half + first_depth);
  });
}

Vals TileProduct::LoadOperand(const SharedTile& tile, const Index& first_line,
                              const Index& first_depth) const {
  const Vals words = LoadFragment(tile, first_line, first_depth);
  if (dtype_ != DType::kF32) return words;
  return llvm::map_to_vector<2>(words,
                                [&](Val word) { return function_.builder().RoundToTf32(word); });
}

Vals TileProduct::FragmentOf(const Vals& a, size_t row, int64_t depth) const {
  const size_t across = a.size() / rows_.size();
  const Val *upper = &a[row * across + depth / 8], *lower = upper + across;
  return {upper[0], lower[0], upper[1], lower[1]};
}

}  // namespace modelc::cuda
