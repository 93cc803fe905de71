#include "backends/tpu/codegen/layouts.h"

#include "backends/tpu/chip.h"
#include "compiler/indexing/access.h"

namespace modelc::tpu {
namespace {

using graph::kNoDim;
using graph::Layout;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

// Of these dimensions, the last that fills a register's axis of `count` about as well as any.
int64_t BestFilled(Value value, ShapeRef dims, int64_t count) {
  constexpr double kPreferLast = 0.9;
  int64_t best = kNoDim;
  double best_fill = 0;
  for (int64_t dim : dims) {
    const int64_t size = ShapeOf(value)[dim];
    const double fill =
        static_cast<double>(size) / llvm::alignTo(std::max<int64_t>(size, 1), count);
    if (size > 1 && fill >= kPreferLast * best_fill) {
      best = dim;
      best_fill = fill;
    }
  }
  return best;
}

// With the best of `lanes` along a tile's lanes, and the best of `rows` along its rows.
Layout Tiled(Value value, ShapeRef rows, ShapeRef lanes) {
  Layout layout;
  for (auto [dims, count] : {std::pair(rows, kSublanes), std::pair(lanes, kLanes)}) {
    const int64_t dim = BestFilled(value, dims, count);
    if (dim == kNoDim) continue;
    layout.tiled_dims.push_back(dim);
    layout.tile_sizes.push_back(count);
  }
  layout.order =
      graph::Join(graph::OtherDims(graph::RankOf(value), layout.tiled_dims), layout.tiled_dims);
  return layout;
}

struct DotSide {
  int64_t Columns() const {
    const int64_t dim = BestFilled(value, free, kLanes);
    return dim == kNoDim ? 1 : std::min(ShapeOf(value)[dim], kLanes);
  }

  Value value;
  Shape free, depth, in_result;
};

OpLayouts Anchor(graph::DotOp dot) {
  constexpr int64_t kMuchWider = 4;
  const int64_t first = std::ssize(dot.getLhsBatch()),
                middle = first + std::ssize(dot.getLhsFree());
  DotSide rows{dot.getLhs(), dot.getLhsFree(), Shape(dot.getLhsContracting()),
               graph::Sequence(first, middle)};
  DotSide columns{dot.getRhs(), dot.getRhsFree(), Shape(dot.getRhsContracting()),
                  graph::Sequence(middle, graph::RankOf(dot))};
  const bool swapped = columns.Columns() == 1 || rows.Columns() > kMuchWider * columns.Columns();
  if (swapped) std::swap(rows, columns);

  const Shape column = {BestFilled(columns.value, columns.free, kLanes)};
  OpLayouts layouts{{KeptOr(rows.value, graph::Join(rows.depth, rows.free),
                            Tiled(rows.value, rows.free, rows.depth)),
                     KeptOr(columns.value, graph::Join(columns.depth, column),
                            Tiled(columns.value, columns.depth, columns.free))},
                    Tiled(dot, rows.in_result, columns.in_result)};
  if (swapped) std::swap(layouts.operands[0], layouts.operands[1]);
  return layouts;
}

OpLayouts Anchor(graph::ConvOp conv) {
  const Value input = conv.getInput(), kernel = conv.getKernel();
  const Shape spatial = graph::Sequence(2, graph::RankOf(conv)), pixels = graph::Join(spatial, 0);
  const Layout channels_last = Tiled(input, pixels, 1), result = Tiled(conv, pixels, 1);
  if (IsDepthwise(conv))
    return {{KeptOr(input, 1, channels_last), KeptOr(kernel, 0, Tiled(kernel, spatial, 0))},
            result};
  // The gradient of a kernel has the image's channels as its batch.
  return {{KeptOr(input, {0, 1}, channels_last), KeptOr(kernel, {0, 1}, Tiled(kernel, 1, 0))},
          result};
}

}  // namespace

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) return Anchor(dot);
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) return Anchor(conv);
  return std::nullopt;
}

}  // namespace modelc::tpu
