// A tile product by FMA, on 16×16 threads.

#include "backends/cuda/codegen/tile_product.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kThreadsAcross = 16;

// How many elements of a tile a thread loads at once.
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

class ThreadProduct : public TileProduct {
 public:
  ThreadProduct(Function& function, const Plan& plan, const SharedTile& a, const SharedTile& b)
      : TileProduct(function, a.dtype()) {
    rows_ = LinesOf(function.thread() / kThreadsAcross, plan.rows, a);
    columns_ = LinesOf(function.thread() % kThreadsAcross, plan.columns, b);
    row_threads_ = kThreadsAcross;
  }

  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const override {
    IndexEmitter& indices = function_.indices();
    const int steps = LoadLanes(dtype_);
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
};

}  // namespace

std::unique_ptr<TileProduct> ProductByThreads(Function& function, const TileProduct::Plan& plan,
                                              const SharedTile& a, const SharedTile& b) {
  return std::make_unique<ThreadProduct>(function, plan, a, b);
}

}  // namespace modelc::cuda
