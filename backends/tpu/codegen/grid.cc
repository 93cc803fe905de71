#include "backends/tpu/codegen/grid.h"

namespace modelc::tpu {

using graph::kNoDim;
using graph::ShapeRef;

// A very short minor axis would leave the lanes nearly empty, which is worse than transposing.
int64_t Spread::LaneAxis(ShapeRef order, ShapeRef sizes) {
  if (order.empty()) return kNoDim;
  const int64_t minor = order.back();
  const int64_t longest =
      *llvm::max_element(order, [&](int64_t a, int64_t b) { return sizes[a] < sizes[b]; });
  return sizes[minor] <= kSublanes && sizes[longest] >= 16 * sizes[minor] ? longest : minor;
}

void Spread::ChooseRows(ShapeRef candidates, ShapeRef sizes, int least, int most) {
  // What a trip of the loop costs besides its vectors, in rows. A minor axis wins a near tie.
  constexpr double kLoopOverhead = 8, kPreferMinor = 1.1;
  double best = 1 / (kLoopOverhead + least);
  row_axis = kNoDim;
  rows = least;
  for (int64_t axis : llvm::reverse(candidates)) {
    const int64_t length = axis == lane_axis ? llvm::divideCeil(sizes[axis], kLanes) : sizes[axis];
    for (int count = least; count <= most; count *= 2) {
      const double rate = length / (llvm::divideCeil(length, count) * (kLoopOverhead + count));
      if (rate > best * (axis == row_axis ? 1 : kPreferMinor)) {
        best = rate;
        row_axis = axis;
        rows = count;
      }
    }
  }
}

Grid::Grid(ShapeRef sizes, ShapeRef order, const Spread& spread)
    : sizes(sizes), order(order), spread(spread) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) blocks.push_back(BlockFor(axis, 1));
}

int64_t Grid::BlockFor(int64_t axis, int64_t count) const {
  const int64_t unit = spread.Unit(axis);
  return sizes[axis] <= unit ? sizes[axis] : llvm::alignTo(std::min(count, sizes[axis]), unit);
}

bool Grid::Grow(ShapeRef axes, int64_t elements) {
  const graph::Shape before = blocks;
  for (int64_t axis : axes) {
    const int64_t room = std::max<int64_t>(elements / graph::Product(blocks), 1);
    const int64_t count = llvm::divideCeil(Blocks(axis), room);
    if (count < Blocks(axis)) blocks[axis] = BlockFor(axis, llvm::divideCeil(sizes[axis], count));
    if (count > 1) break;
  }
  return blocks != before;
}

void Grid::Split(ShapeRef candidates, int64_t most_cores) {
  double best = 1;
  split = kNoDim;
  cores = 1;
  for (int64_t axis : candidates) {
    const int64_t each = llvm::divideCeil(Blocks(axis), most_cores);
    const double share = static_cast<double>(each) / Blocks(axis);
    if (share < best) {
      best = share;
      split = axis;
      cores = llvm::divideCeil(Blocks(axis), each);
    }
  }
}

int64_t Grid::Steps() const {
  return Period([](int64_t) { return false; });
}

int64_t Grid::Period(llvm::function_ref<bool(int64_t)> matters) const {
  int64_t period = 1;
  for (int64_t axis : llvm::reverse(order)) {
    if (Steps(axis) > 1 && matters(axis)) break;
    period *= Steps(axis);
  }
  return period;
}

}  // namespace modelc::tpu
