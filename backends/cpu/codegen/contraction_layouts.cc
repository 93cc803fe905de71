#include "backends/cpu/codegen/contraction_layouts.h"

#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "compiler/indexing/contraction.h"

namespace modelc::cpu {
namespace {

using graph::Layout;
using graph::RankOf;
using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;
using graph::TypicalShapeOf;
using mlir::Value;

// Costs are in products: the time of one lane of an FMA in a full tile. They are for typical sizes.

// Of moving one element.
constexpr double kCopy = 32, kTransposition = 48;
// However few lanes a row of a tile has, loading its operand takes as long as this many.
constexpr double kLeastLanes = 12;
// Vectors along the depth load more. It costs more still if they straddle cache lines, or if L1
// cannot hold the rows of a tile.
constexpr double kAlongDepth = 1.08, kAlongDepthWithMisses = 1.3;
// Of adding up the lanes of one result.
constexpr double kSumOfLanes = 60;

// A large column operand is read where it lies for up to kFewRows rows, whose products take no
// longer than a copy would. Up to kSomeRows, that still pays if each step reads several cache
// lines, or if a panel has so few steps that L2 holds them however they fall into its sets.
constexpr int64_t kFewRows = 12, kSomeRows = 36;
constexpr int64_t kWidePanelBytes = 256, kShallowPanel = 512;
// If each element of an operand is used more often than this, a packed copy pays for itself.
constexpr int64_t kMostUsesInPlace = 256;
// A row operand may lie along its rows if neighbours along the depth are at most this far apart.
constexpr int64_t kLongestStrideBytes = 512;

int64_t SumBytes(Value result) { return SizeOf(ComputeType(DTypeOf(result))); }

// Of one row of a tile that has this many elements in its lanes.
double CostOfLanes(int64_t count, Value result, const Description& cpu) {
  const int64_t lanes = cpu.vector_bytes / SumBytes(result);
  const double least = kLeastLanes * sizeof(float) / SumBytes(result);
  const int64_t rest = count % lanes;
  const double last = rest == 0 ? 0 : rest <= lanes / 2 ? std::min<double>(least, lanes) : lanes;
  return std::max(count - rest + last, least);
}

// Of one row of the result, with vectors across its columns.
double CostAcross(int64_t columns, int64_t depth, Value result, const Description& cpu) {
  const int64_t rest = columns % cpu.TileColumns(SumBytes(result));
  return depth * (columns - rest + (rest > 0 ? CostOfLanes(rest, result, cpu) : 0));
}

// The same with vectors along the depth, in which `stretch` elements at a time are consecutive.
double CostAlong(int64_t columns, int64_t depth, int64_t stretch, Value result,
                 const Description& cpu) {
  const int64_t bytes = stretch * SumBytes(result);
  const bool misses =
      bytes % cpu.vector_bytes != 0 || bytes * 2 * Description::kTileRows > cpu.l1_bytes;
  const double lanes = CostOfLanes(stretch, result, cpu) * depth / stretch;
  return columns * ((misses ? kAlongDepthWithMisses : kAlongDepth) * lanes + kSumOfLanes);
}

// Dots.

struct DotSide {
  // The free dimension that would serve as columns.
  int64_t ColumnIndex() const {
    size_t index = free.size() - 1;
    while (index > 0 && SizesOf(value)[free[index]] == 1) --index;
    return index;
  }
  Size Columns() const { return free.empty() ? 1 : SizesOf(value)[free[ColumnIndex()]]; }
  Size Count(ShapeRef dims) const { return graph::Product(graph::Pick(SizesOf(value), dims)); }
  bool IsConstant() const { return graph::IsConstant(value); }
  Layout OwnLayout() const { return graph::LayoutOf(graph::TypeOf(value)); }
  bool LiesAlong(ShapeRef dims) const {
    const Shape stored = graph::IterationOrder(graph::TypeOf(value));
    return stored.empty() || llvm::is_contained(dims, stored.back());
  }
  // Whether a kernel may read it as it lies, along one of `dims`. A constant is packed for free.
  bool MayStay(ShapeRef dims) const {
    return !IsConstant() && OwnLayout().tiled_dims.empty() && LiesAlong(dims);
  }
  // Between the nearest neighbours along the depth.
  int64_t DepthStrideBytes() const {
    int64_t bytes = SizeOf(DTypeOf(value));
    const Shape stored = graph::IterationOrder(graph::TypeOf(value));
    for (int64_t dim : llvm::reverse(stored)) {
      if (llvm::is_contained(depth, dim)) break;
      bytes *= SizesOf(value)[dim].typical();
    }
    return bytes;
  }
  // Whether L2 easily holds all that one product passes over, if it lies across the depth.
  bool IsSmall(const Description& cpu) const {
    return Count(depth).typical() * DepthStrideBytes() <= cpu.l2_bytes / 4;
  }

  Value value;
  Shape free, depth;
  int64_t first_result_dim;
};

// The dimension of a result that its reader, if that transposes it, takes to be the last.
std::optional<int64_t> WantedMinor(Value result) {
  auto transpose =
      result.hasOneUse() ? mlir::dyn_cast<graph::TransposeOp>(*result.user_begin()) : nullptr;
  return transpose ? std::optional(transpose.getPermutation().back()) : std::nullopt;
}

// Whether the row operand lies along its rows, and is best left so.
bool RowsStayTransposed(graph::DotOp dot, const DotSide& rows, const DotSide& columns,
                        const Description& cpu) {
  return DepthStep(dot) == 1 && !rows.free.empty() && rows.MayStay(rows.free.back()) &&
         columns.Count(columns.free).typical() <= kMostUsesInPlace &&
         (rows.DepthStrideBytes() <= kLongestStrideBytes || rows.IsSmall(cpu));
}

// Whether the column operand is best left unpacked.
bool ColumnsStay(graph::DotOp dot, const DotSide& rows, const DotSide& columns,
                 const Description& cpu) {
  if (DepthStep(dot) > 1 || columns.Columns() == 1 ||
      !columns.MayStay(columns.free[columns.ColumnIndex()])) {
    return false;
  }
  const bool streams_well = cpu.TileColumns(SumBytes(dot)) * SumBytes(dot) >= kWidePanelBytes ||
                            columns.Count(columns.depth).typical() <= kShallowPanel;
  const int64_t most = columns.IsSmall(cpu) ? kMostUsesInPlace
                       : streams_well       ? kSomeRows
                                            : kFewRows;
  return rows.Count(rows.free).typical() <= most;
}

// With vectors across the columns. Whatever does not lie as it must is moved.
double CostAcross(graph::DotOp dot, const DotSide& rows, const DotSide& columns,
                  const Description& cpu) {
  if (columns.free.empty()) return INFINITY;
  const double results = graph::TypicalCountOf(dot);
  const int64_t width = columns.Columns().typical();
  double cost = results / width * CostAcross(width, rows.Count(rows.depth).typical(), dot, cpu);
  if (!rows.IsConstant() && !rows.LiesAlong(rows.depth) &&
      !RowsStayTransposed(dot, rows, columns, cpu))
    cost += kTransposition * graph::TypicalCountOf(rows.value);
  if (!columns.IsConstant() && !ColumnsStay(dot, rows, columns, cpu)) {
    cost += (columns.LiesAlong(columns.free[columns.ColumnIndex()]) ? kCopy : kTransposition) *
            graph::TypicalCountOf(columns.value);
  }
  // Weights stream best as panels.
  if (rows.IsConstant()) cost *= 1.5;
  if (WantedMinor(dot).value_or(RankOf(dot) - 1) !=
      columns.first_result_dim + columns.ColumnIndex())
    cost += kTransposition * results;
  return cost;
}

// The layouts of the row operand, the column operand and the result.
OpLayouts LayoutsAcross(graph::DotOp dot, const DotSide& rows, const DotSide& columns,
                        const Description& cpu) {
  const int64_t step = DepthStep(dot);
  Layout row_layout = rows.OwnLayout();
  const bool lies_along_depth = graph::ElementCount(rows.value) != 1 &&
                                rows.LiesAlong(rows.depth) && row_layout.tiled_dims.empty() &&
                                (step == 1 || row_layout.order.back() == rows.depth.back());
  if (!lies_along_depth && !RowsStayTransposed(dot, rows, columns, cpu))
    row_layout = {graph::Join(graph::OtherDims(RankOf(rows.value), rows.depth), rows.depth)};
  Shape depth;  // Of the column operand, in the row operand's order.
  for (int64_t dim : row_layout.order) {
    const auto* found = llvm::find(rows.depth, dim);
    if (found != rows.depth.end()) depth.push_back(columns.depth[found - rows.depth.begin()]);
  }

  OpLayouts layouts{{row_layout, Layout::RowMajor(RankOf(columns.value))},
                    Layout::RowMajor(RankOf(dot))};
  if (columns.free.empty()) return layouts;
  layouts.operands[1] = ColumnsStay(dot, rows, columns, cpu)
                            ? columns.OwnLayout()
                            : Panels(columns.value, columns.free[columns.ColumnIndex()], depth,
                                     cpu.TileColumns(SumBytes(dot)), step);
  layouts.result = Layout::WithMinor(RankOf(dot), columns.first_result_dim + columns.ColumnIndex());
  // Rows that lie outside the batch stay there.
  if (!dot.getLhsBatch().empty() && !rows.free.empty() && row_layout.order[0] == rows.free[0]) {
    Shape& order = layouts.result.order;
    std::rotate(order.begin(), llvm::find(order, rows.first_result_dim),
                llvm::find(order, rows.first_result_dim) + 1);
  }
  return layouts;
}

// The layouts for vectors along the depth, if those cost less than `rival`. The larger operand has
// to lie that way already.
std::optional<OpLayouts> LayoutsAlong(graph::DotOp dot, const DotSide& lhs, const DotSide& rhs,
                                      double rival, const Description& cpu) {
  const bool is_lhs_larger = graph::TypicalCountOf(lhs.value) >= graph::TypicalCountOf(rhs.value);
  const DotSide &large = is_lhs_larger ? lhs : rhs, &small = is_lhs_larger ? rhs : lhs;
  if (DepthStep(dot) > 1 || large.Count(large.depth) == 1 || !large.MayStay(large.depth))
    return std::nullopt;
  const int64_t minor = graph::IterationOrder(graph::TypeOf(large.value)).back();
  const int64_t small_minor = small.depth[llvm::find(large.depth, minor) - large.depth.begin()];
  double cost = CostAlong(graph::TypicalCountOf(dot), large.Count(large.depth).typical(),
                          large.Count(minor).typical(), dot, cpu);
  if (!small.IsConstant() && !small.MayStay(small_minor))
    cost += kTransposition * graph::TypicalCountOf(small.value);
  if (cost >= rival) return std::nullopt;

  OpLayouts layouts{{large.OwnLayout(), small.MayStay(small_minor)
                                            ? small.OwnLayout()
                                            : Layout::WithMinor(RankOf(small.value), small_minor)},
                    Layout::RowMajor(RankOf(dot))};
  if (!is_lhs_larger) std::swap(layouts.operands[0], layouts.operands[1]);
  if (const auto wanted = WantedMinor(dot); wanted && *wanted >= lhs.first_result_dim)
    layouts.result = Layout::WithMinor(RankOf(dot), *wanted);
  return layouts;
}

// Convolutions.

// The gradient of a kernel has a large window and few positions, so it sums along the window. A
// fixed window over open positions is no such gradient, however few of them are typical.
bool SumsAlongWindow(graph::ConvOp conv) {
  const SizesRef kernel = SizesOf(conv.getKernel());
  const Size window = graph::Product(kernel.drop_front(2));
  const Size positions = graph::Product(SizesOf(conv).drop_front(2));
  return (window.is_open() || positions.is_fixed()) && window.typical() > positions.typical() &&
         kernel.back().typical() * 2 > kernel[1].typical() && SizesOf(conv)[0].typical() > 1 &&
         DepthStep(conv) == 1;
}

// Whether vectors are best along a dimension of the kernel, rather than across its features.
bool PrefersVectorsAlong(graph::ConvOp conv, int64_t dim, const Description& cpu) {
  const Shape kernel = TypicalShapeOf(conv.getKernel());
  const int64_t features = kernel[0] / conv.getGroups(),
                depth = graph::Product(ShapeRef(kernel).drop_front());
  return DepthStep(conv) == 1 && kernel[dim] > 1 &&
         CostAlong(features, depth, kernel[dim], conv, cpu) <
             CostAcross(features, depth, conv, cpu);
}

}  // namespace

Layout Panels(Value operand, int64_t column, ShapeRef depth, int64_t width, int64_t step) {
  const Shape outer = graph::OtherDims(RankOf(operand), column, depth);
  Layout layout{graph::Join(outer, depth, column)};
  const Size columns = SizesOf(operand)[column];
  if (columns.is_open() || columns.fixed() > width)
    layout = {graph::Join(outer, column, depth), {column}, {width}};
  if (step > 1) {
    layout.tiled_dims.push_back(depth.back());
    layout.tile_sizes.push_back(step);
  }
  return layout;
}

OpLayouts LayoutsOf(graph::DotOp dot, const Description& cpu) {
  const int64_t batch = std::ssize(dot.getLhsBatch());
  const DotSide lhs{dot.getLhs(), dot.getLhsFree(), Shape(dot.getLhsContracting()), batch};
  const DotSide rhs{dot.getRhs(), dot.getRhsFree(), Shape(dot.getRhsContracting()),
                    batch + std::ssize(lhs.free)};
  const double straight = CostAcross(dot, lhs, rhs, cpu), swapped = CostAcross(dot, rhs, lhs, cpu);
  if (auto along = LayoutsAlong(dot, lhs, rhs, std::min(straight, swapped), cpu)) return *along;
  const bool swaps = DTypeOf(lhs.value) != DTypeOf(rhs.value) ? DTypeOf(lhs.value) == DType::kI8
                                                              : swapped < straight;
  if (!swaps) return LayoutsAcross(dot, lhs, rhs, cpu);
  OpLayouts layouts = LayoutsAcross(dot, rhs, lhs, cpu);
  std::swap(layouts.operands[0], layouts.operands[1]);
  return layouts;
}

bool PrefersVectorsOfTaps(graph::ConvOp conv, const Description& cpu) {
  return !IsDepthwise(conv) && RankOf(conv) > 2 && conv.getDilations().back() == 1 &&
         (SizesOf(conv.getKernel())[1] == 1 || SumsAlongWindow(conv)) &&
         PrefersVectorsAlong(conv, RankOf(conv) - 1, cpu);
}

OpLayouts LayoutsOf(graph::ConvOp conv, const Description& cpu) {
  const int64_t rank = RankOf(conv);
  const Layout channels_last = Layout::WithMinor(rank, 1), plain = Layout::RowMajor(rank);
  if (IsDepthwise(conv)) return {{channels_last, Layout::WithMinor(rank, 0)}, channels_last};

  const Shape spatial = graph::Sequence(2, rank);
  const Layout result = SumsAlongWindow(conv) ? Layout{graph::Join(spatial, 0, 1)} : channels_last;
  if (PrefersVectorsOfTaps(conv, cpu) && conv.getLow().back() <= 0 && conv.getHigh().back() <= 0)
    return {{plain, plain}, result};

  // A panel must not straddle two groups.
  int64_t width = cpu.TileColumns(SumBytes(conv));
  const Size features = SizesOf(conv.getKernel())[0] / conv.getGroups();
  while (conv.getGroups() > 1 && !features.IsMultipleOf(width)) --width;
  if (SumsAlongWindow(conv))
    return {{plain, Panels(conv.getKernel(), 0, graph::Join(1, spatial), width)}, result};
  if (PrefersVectorsAlong(conv, 1, cpu)) return {{channels_last, channels_last}, result};
  return {
      {channels_last, Panels(conv.getKernel(), 0, graph::Join(spatial, 1), width, DepthStep(conv))},
      result};
}

}  // namespace modelc::cpu
