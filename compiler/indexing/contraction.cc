#include "compiler/indexing/contraction.h"

#include "dialects/graph/layout.h"

namespace modelc {

using graph::Join;
using graph::Sequence;
using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;

int64_t DepthStep(mlir::Operation* contraction) {
  const mlir::Type lhs = graph::ElementOf(contraction->getOperand(0));
  const mlir::Type rhs = graph::ElementOf(contraction->getOperand(1));
  if (lhs == rhs && !contraction->hasAttr(kInPairsAttribute)) return 1;
  return 4 / std::max(graph::ElementBytes(lhs), graph::ElementBytes(rhs));
}

Contraction::Contraction(mlir::Operation* op)
    : a(op->getOperand(0)), b(op->getOperand(1)), result(op->getResult(0)), op_(op) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    Describe(dot);
  } else {
    Describe(mlir::cast<graph::ConvOp>(op));
  }
  step = DepthStep(op);
  if (step == 1) return;
  // A layout does not fix the place of a dimension of size 1.
  std::ranges::stable_partition(depth, [&](int64_t axis) { return sizes[axis] == 1; });
  sizes[depth.back()] /= step;
}

// The axes are the result's dimensions, the contracted ones, and a spare of size 1.
void Contraction::Describe(graph::DotOp dot) {
  const int64_t rank = graph::RankOf(dot), first_free = std::ssize(dot.getLhsBatch());
  const int64_t first_rhs = first_free + std::ssize(dot.getLhsFree());
  sizes = Join(SizesOf(dot), graph::Pick(SizesOf(a), dot.getLhsContracting()), 1);
  column = std::ssize(sizes) - 1;
  batch = Sequence(0, first_free);
  rows = Sequence(first_free, first_rhs);
  Shape columns = Sequence(first_rhs, rank);
  const Shape summed = Sequence(rank, column);
  auto by_dim = [](ShapeRef dims, ShapeRef axes) {
    return graph::Pick(axes, graph::InversePermutation(dims));
  };
  a_axes_ = by_dim(Join(dot.getLhsBatch(), dot.getLhsFree(), dot.getLhsContracting()),
                   Join(batch, rows, summed));
  b_axes_ = by_dim(Join(dot.getRhsBatch(), dot.getRhsFree(), dot.getRhsContracting()),
                   Join(batch, columns, summed));

  const Shape stored = graph::IterationOrder(dot.getType());
  if (!stored.empty() && stored.back() >= first_free) column = stored.back();
  if (llvm::is_contained(rows, column)) {
    std::swap(a, b);
    std::swap(a_axes_, b_axes_);
    std::swap(rows, columns);
  }
  llvm::erase(columns, column);
  batch.append(columns);
  for (int64_t dim : graph::LayoutOf(graph::TypeOf(a)).order) {
    if (a_axes_[dim] >= rank) depth.push_back(a_axes_[dim]);
  }
}

// The axes are [image, feature in its group, positions...], then [group, channel, taps...].
void Contraction::Describe(graph::ConvOp conv) {
  const int64_t rank = graph::RankOf(conv), group = rank, channel = rank + 1;
  const SizesRef kernel = SizesOf(b);
  sizes = Join(SizesOf(conv), conv.getGroups(), kernel.drop_front());
  sizes[1] /= sizes[group];
  column = 1;
  const Shape positions = Sequence(2, rank), taps = Sequence(rank + 2, 2 * rank);
  const Shape stored = graph::IterationOrder(graph::TypeOf(a));
  if (kernel[1] == 1 || stored.back() == 1) {
    batch = {group};
    rows = Join(0, positions);
    depth = Join(taps, channel);
  } else {
    batch = Join(group, positions);
    rows = {0};
    depth = Join(channel, taps);
  }
  for (auto [i, position, tap] : llvm::enumerate(positions, taps)) {
    const Size last = TapCoordinate(conv, i, sizes[position] - 1, sizes[tap] - 1).constant();
    const bool may_pass_end = conv.getHigh()[i] > 0 && !SurelyLess(last, SizesOf(a)[position]);
    if (conv.getLow()[i] > 0 || may_pass_end) {
      borders.push_back({position, tap, conv.getDilations()[i]});
    }
  }
}

std::pair<Point, Contraction::Points> Contraction::Symbolic(IndexSpace& space) const {
  const Point axes = llvm::map_to_vector<4>(sizes, [&](Size size) { return space.Variable(size); });
  return {axes, At(axes)};
}

Point Contraction::AxesOf(PointRef point) const {
  Point axes(point);
  axes.resize(sizes.size());
  if (mlir::isa<graph::ConvOp>(op_) && sizes[point.size()] != 1) {
    axes[point.size()] = point[1] / sizes[1];
    axes[1] = point[1] % sizes[1];
  }
  return axes;
}

Contraction::Points Contraction::At(PointRef steps) const {
  Point axes(steps);
  if (step > 1) axes[depth.back()] = axes[depth.back()] * step;
  const size_t rank = graph::RankOf(result);
  Points points{.result = Point(steps.take_front(rank))};
  auto conv = mlir::dyn_cast<graph::ConvOp>(op_);
  if (!conv) {
    points.a = graph::Pick(axes, a_axes_);
    points.b = graph::Pick(axes, b_axes_);
    return points;
  }
  const Index &group = axes[rank], &channel = axes[rank + 1];
  points.result[1] = group * sizes[1] + axes[1];
  points.a = {axes[0], group * SizesOf(b)[1] + channel};
  points.b = {points.result[1], channel};
  for (size_t dim = 2; dim < rank; ++dim) {
    points.a.push_back(TapCoordinate(conv, dim - 2, axes[dim], axes[rank + dim]));
    points.b.push_back(axes[rank + dim]);
  }
  return points;
}

}  // namespace modelc
