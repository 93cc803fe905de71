#include "backends/cuda/codegen/tile_product.h"

#include "compiler/codegen/arithmetic.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kThreadsAcross = 16;  // For FMA, both ways.

// How many elements of a tile a thread loads at once, for FMA.
int LoadLanes(DType dtype) { return std::min<int64_t>(kAlignment / SizeOf(dtype), 4); }

// Neighbouring threads read neighbouring chunks, or the same chunk of neighbouring rows.
Point LinesOf(const Index& thread, int64_t lines, const SharedTile& tile) {
  const int64_t run = tile.depth_is_minor() ? 1 : LoadLanes(tile.dtype());
  Point own;
  for (int64_t i = 0; i < lines / kThreadsAcross; ++i)
    own.push_back((thread + i / run * kThreadsAcross) * run + i % run);
  return own;
}

// [line][step] for some steps of the depth.
llvm::SmallVector<Vals> LoadSteps(IndexEmitter& indices, const SharedTile& tile, PointRef lines,
                                  const Index& first) {
  const int lanes = LoadLanes(tile.dtype());
  llvm::SmallVector<Vals> elements(lines.size(), Vals(lanes));
  for (size_t line = 0; line < lines.size(); line += tile.depth_is_minor() ? 1 : lanes) {
    for (int step = 0; step < (tile.depth_is_minor() ? 1 : lanes); ++step) {
      const Val loaded = tile.depth_is_minor()
                             ? tile.Load(lines[line], first + indices.Lane(lanes))
                             : tile.Load(lines[line] + indices.Lane(lanes), first + step);
      for (int lane = 0; lane < lanes; ++lane) {
        (tile.depth_is_minor() ? elements[line][lane] : elements[line + lane][step]) =
            LanesOf(loaded, lane, 1);
      }
    }
  }
  return elements;
}

}  // namespace

bool UsesTensorCores(DType dtype, bool allows_tf32) {
  return ComputeType(dtype) != dtype || (dtype == DType::kF32 && allows_tf32);
}

TileProduct::TileProduct(Function& function, int64_t rows, int64_t columns, const SharedTile& a,
                         const SharedTile& b, bool allows_tf32)
    : function_(function),
      sum_type_(ComputeType(a.dtype())),
      by_mma_(UsesTensorCores(a.dtype(), allows_tf32)) {
  const Index& thread = function.thread();
  if (!by_mma_) {
    rows_ = LinesOf(thread / kThreadsAcross, rows, a);
    columns_ = LinesOf(thread % kThreadsAcross, columns, b);
    return;
  }
  // Of each 16×8 result, a thread has two neighbours in a row, and the two 8 rows below.
  const int64_t warps = function.threads() / kWarpSize,
                across = columns >= rows && columns > 64 && warps > 4 ? 4 : 2;
  const int64_t height = rows / (warps / across), width = columns / across;
  warp_row_ = thread / kWarpSize / across * height;
  warp_column_ = thread / kWarpSize % across * width;
  for (int64_t row = 0; row < height; row += 8)
    rows_.push_back(warp_row_ + row + thread % kWarpSize / 4);
  for (int64_t i = 0; i < width / 4; ++i)
    columns_.push_back(warp_column_ + i / 2 * 8 + thread % 4 * 2 + i % 2);
}

Vals TileProduct::Zeros() const {
  return Vals(rows_.size() * columns_.size(), function_.builder().Zero(sum_type_));
}

Vals TileProduct::Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const {
  return by_mma_ ? AccumulateByMma(std::move(sums), a, b) : AccumulateByFma(sums, a, b);
}

Vals TileProduct::LoadFragment(const SharedTile& tile, const Index& first_line,
                               int64_t first_depth) const {
  Builder& builder = function_.builder();
  const Index lane = function_.thread() % kWarpSize;
  const int64_t half = kAlignment / SizeOf(tile.dtype());
  const Index line = first_line + lane / 8 % 2 * 8, depth = lane / 16 * half + first_depth;
  Vals words;
  if (tile.depth_is_minor()) {
    words = builder.LoadMatrices(tile.At(line + lane % 8, depth), /*transposed=*/false);
  } else if (tile.dtype() != DType::kF32) {
    words = builder.LoadMatrices(tile.At(line, depth + lane % 8), /*transposed=*/true);
  } else {
    for (int64_t word = 0; word < 4; ++word)
      words.push_back(tile.Load(first_line + lane / 4 + word % 2 * 8,
                                lane % 4 + word / 2 * half + first_depth));
  }
  if (tile.dtype() != DType::kF32) return words;
  return llvm::map_to_vector<2>(
      words, [&](Val word) { return builder.RoundToTf32(Bitcast(word, DType::kF32)); });
}

Vals TileProduct::AccumulateByMma(Vals sums, const SharedTile& a, const SharedTile& b) const {
  const size_t across = columns_.size();
  for (int64_t depth = 0; depth < a.depth(); depth += 2 * kAlignment / SizeOf(a.dtype())) {
    llvm::SmallVector<Vals> columns;
    for (size_t column = 0; column < across; column += 4)
      columns.push_back(LoadFragment(b, warp_column_ + 4 * column, depth));
    for (size_t row = 0; row < rows_.size(); row += 2) {
      const Vals rows = LoadFragment(a, warp_row_ + 8 * row, depth);
      for (size_t column = 0; column < across; column += 2) {
        const Vals& words = columns[column / 4];
        Val *const upper = &sums[row * across + column], *const lower = upper + across;
        const Vals next = function_.builder().Mma(
            a.dtype(), rows, {words[column / 2 % 2], words[column / 2 % 2 + 2]},
            {upper[0], upper[1], lower[0], lower[1]});
        upper[0] = next[0], upper[1] = next[1], lower[0] = next[2], lower[1] = next[3];
      }
    }
  }
  return sums;
}

Vals TileProduct::AccumulateByFma(const Vals& sums, const SharedTile& a,
                                  const SharedTile& b) const {
  IndexEmitter& indices = function_.indices();
  const int steps = LoadLanes(a.dtype());
  return indices.For(a.depth() / steps, sums, [&](const Index& group, Vals next) {
    const auto rows = LoadSteps(indices, a, rows_, group * steps),
               columns = LoadSteps(indices, b, columns_, group * steps);
    for (int step = 0; step < steps; ++step) {
      for (auto [i, sum] : llvm::enumerate(next))
        sum = Fma(rows[i / columns.size()][step], columns[i % columns.size()][step], sum);
    }
    return next;
  });
}

void TileProduct::Store(const Vals& sums, Pointer memory, int64_t pitch) const {
  IndexEmitter& indices = function_.indices();
  int run = 1;
  while (run < std::ssize(columns_) && columns_[run] == columns_[0] + run) ++run;
  for (size_t sum = 0; sum < sums.size(); sum += run) {
    indices.Store(memory, RowOf(sum) * pitch + columns_[sum % columns_.size()] + indices.Lane(run),
                  FromLanes(llvm::ArrayRef(sums).slice(sum, run)));
  }
}

}  // namespace modelc::cuda
