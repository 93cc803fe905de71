#include "backends/cpu/codegen/layouts.h"

#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "compiler/indexing/contraction.h"

namespace modelc::cpu {
namespace {

using graph::Layout;
using graph::RankOf;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

int64_t TileColumns(Value operand, const Description& cpu) {
  return cpu.TileColumns(SizeOf(ComputeType(DTypeOf(operand))));
}

// [outer..., panel, depth..., column within the panel], and then any elements of one step.
Layout Panels(Value operand, int64_t column, ShapeRef depth, int64_t width, int64_t step = 1) {
  const Shape outer = graph::OtherDims(RankOf(operand), column, depth);
  Layout layout{graph::Join(outer, depth, column)};
  if (ShapeOf(operand)[column] > width)
    layout = {graph::Join(outer, column, depth), {column}, {width}};
  if (step > 1) {
    layout.tiled_dims.push_back(depth.back());
    layout.tile_sizes.push_back(step);
  }
  return layout;
}

struct DotSide {
  // The free dimension that would serve as columns.
  int64_t ColumnIndex() const {
    size_t index = free.size() - 1;
    while (index > 0 && ShapeOf(value)[free[index]] == 1) --index;
    return index;
  }
  int64_t Columns() const { return free.empty() ? 1 : ShapeOf(value)[free[ColumnIndex()]]; }
  bool IsConstant() const { return value.getDefiningOp<graph::ConstantOp>(); }

  Value value;
  Shape free, depth;
  int64_t first_result_dim;
};

// Weights are packed for free, but a narrow panel wastes lanes.
double ScoreAsColumns(const DotSide& side, int64_t width) {
  const double filled = std::min(2.0 * side.Columns() / width, 1.0);
  return side.free.empty() ? 0 : filled * (side.IsConstant() ? 1.5 : 1);
}

std::optional<OpLayouts> Anchor(graph::DotOp dot, const Description& cpu) {
  const int64_t batch = std::ssize(dot.getLhsBatch()), width = TileColumns(dot, cpu);
  DotSide rows{dot.getLhs(), dot.getLhsFree(), Shape(dot.getLhsContracting()), batch};
  DotSide columns{dot.getRhs(), dot.getRhsFree(), Shape(dot.getRhsContracting()),
                  batch + std::ssize(rows.free)};
  const int64_t step = DepthStep(dot);
  const bool swapped = DTypeOf(rows.value) != DTypeOf(columns.value)
                           ? DTypeOf(rows.value) == DType::kI8
                           : ScoreAsColumns(rows, width) > ScoreAsColumns(columns, width);
  if (swapped) std::swap(rows, columns);

  const mlir::RankedTensorType row_type = graph::TypeOf(rows.value);
  Layout row_layout = graph::LayoutOf(row_type);
  const Shape stored = graph::IterationOrder(row_type);
  if (stored.empty() || !llvm::is_contained(rows.depth, stored.back()) ||
      !row_layout.tiled_dims.empty() ||
      (step > 1 && row_layout.order.back() != rows.depth.back())) {
    row_layout = {graph::Join(graph::OtherDims(row_type.getRank(), rows.depth), rows.depth)};
  }
  Shape depth;  // Of the column operand, in the row operand's order.
  for (int64_t dim : row_layout.order) {
    const auto* found = llvm::find(rows.depth, dim);
    if (found != rows.depth.end()) depth.push_back(columns.depth[found - rows.depth.begin()]);
  }

  OpLayouts layouts{{row_layout, Layout::RowMajor(RankOf(columns.value))},
                    Layout::RowMajor(RankOf(dot))};
  if (!columns.free.empty()) {
    layouts.operands[1] =
        Panels(columns.value, columns.free[columns.ColumnIndex()], depth, width, step);
    layouts.result =
        Layout::WithMinor(RankOf(dot), columns.first_result_dim + columns.ColumnIndex());
  }
  if (swapped) std::swap(layouts.operands[0], layouts.operands[1]);
  return layouts;
}

std::optional<OpLayouts> Anchor(graph::ConvOp conv, const Description& cpu) {
  const int64_t rank = RankOf(conv);
  const ShapeRef kernel = ShapeOf(conv.getKernel());
  const Layout channels_last = Layout::WithMinor(rank, 1);
  if (IsDepthwise(conv))
    return OpLayouts{{channels_last, Layout::WithMinor(rank, 0)}, channels_last};

  // A panel must not straddle two groups.
  int64_t width = TileColumns(conv, cpu);
  while (conv.getGroups() > 1 && kernel[0] / conv.getGroups() % width != 0) --width;
  const Shape spatial = graph::Sequence(2, rank);
  // The gradient of a kernel has a large window and few positions, so it sums along the window.
  const bool sums_along_window =
      graph::Product(kernel.drop_front(2)) > graph::Product(ShapeOf(conv).drop_front(2)) &&
      kernel.back() * 2 > kernel[1] && ShapeOf(conv)[0] > 1;
  const int64_t step = DepthStep(conv);
  if (sums_along_window && step == 1) {
    return OpLayouts{
        {Layout::RowMajor(rank), Panels(conv.getKernel(), 0, graph::Join(1, spatial), width)},
        {graph::Join(spatial, 0, 1)}};
  }
  return OpLayouts{
      {channels_last, Panels(conv.getKernel(), 0, graph::Join(spatial, 1), width, step)},
      channels_last};
}

}  // namespace

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op, const Description& cpu) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) return Anchor(dot, cpu);
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) return Anchor(conv, cpu);
  return std::nullopt;
}

}  // namespace modelc::cpu
