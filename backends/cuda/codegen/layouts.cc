#include "backends/cuda/codegen/layouts.h"

#include "backends/cuda/abi.h"
#include "compiler/indexing/access.h"

namespace modelc::cuda {
namespace {

using graph::Join;
using graph::Layout;
using graph::RankOf;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;

// With the lines last, unless only the depth makes whole 16-byte copies.
Layout Packed(Value operand, ShapeRef lines, ShapeRef depth) {
  auto is_whole = [&](ShapeRef dims) {
    return !dims.empty() && graph::ShapeOf(operand)[dims.back()] *
                                    graph::ElementBytes(graph::ElementOf(operand)) % kAlignment ==
                                0;
  };
  const Shape others = graph::OtherDims(RankOf(operand), lines, depth);
  return {is_whole(depth) && !is_whole(lines) ? Join(others, lines, depth)
                                              : Join(others, depth, lines)};
}

OpLayouts Anchor(graph::DotOp dot) {
  auto side = [](Value operand, ShapeRef lines, ShapeRef depth) {
    return KeptOr(operand, Join(lines, depth), Packed(operand, lines, depth));
  };
  return {{side(dot.getLhs(), dot.getLhsFree(), dot.getLhsContracting()),
           side(dot.getRhs(), dot.getRhsFree(), dot.getRhsContracting())},
          Layout::RowMajor(RankOf(dot))};
}

OpLayouts Anchor(graph::ConvOp conv) {
  const int64_t rank = RankOf(conv);
  const Layout channels_last = Layout::WithMinor(rank, 1);
  if (IsDepthwise(conv)) return {{channels_last, Layout::WithMinor(rank, 0)}, channels_last};
  // The gradient of a kernel has the image's channels as its batch.
  const Shape depth = Join(graph::Sequence(2, rank), 1);
  return {{KeptOr(conv.getInput(), {0, 1}, channels_last),
           KeptOr(conv.getKernel(), {0, 1}, Packed(conv.getKernel(), 0, depth))},
          channels_last};
}

// The result lies as the queries do, so that joining the heads again moves nothing.
OpLayouts Anchor(graph::AttentionOp attention) {
  const int64_t rank = RankOf(attention);
  OpLayouts layouts;
  for (Value matrix : {attention.getQueries(), attention.getKeys(), attention.getValues()}) {
    layouts.operands.push_back(KeptOr(matrix, rank - 1, Layout::RowMajor(rank)));
  }
  layouts.result = layouts.operands[0];
  return layouts;
}

}  // namespace

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) return Anchor(dot);
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) return Anchor(conv);
  if (auto attention = mlir::dyn_cast<graph::AttentionOp>(op)) return Anchor(attention);
  return std::nullopt;
}

}  // namespace modelc::cuda
