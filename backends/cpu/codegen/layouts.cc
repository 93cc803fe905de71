#include "backends/cpu/codegen/layouts.h"

#include "backends/cpu/codegen/attention_tiling.h"
#include "backends/cpu/codegen/contraction_layouts.h"
#include "compiler/indexing/access.h"

namespace modelc::cpu {
namespace {

using graph::Layout;
using graph::RankOf;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;

// Keys and values that many work items read must lie together, or they would crowd a few sets of
// the cache. The rest may have their heads in any order, so that splitting and joining them moves
// nothing.
OpLayouts Anchor(const Attention& attention, const Description& cpu) {
  const int64_t width = MostAttentionQueries(cpu);
  OpLayouts layouts;
  for (mlir::OpOperand& operand : attention.op->getOpOperands()) {
    const Value tensor = operand.get();
    const int64_t rank = RankOf(tensor), number = operand.getOperandNumber();
    const Layout plain = Layout::RowMajor(rank);
    if (number == Attention::kKeys || number == Attention::kValues) {
      layouts.operands.push_back(attention.query_count.typical() > width
                                     ? plain
                                     : Layout{KeptOr(tensor, rank - 1, plain).order});
    } else if (IsReadFromMemory(operand)) {
      layouts.operands.push_back({KeptOr(tensor, rank - 1, plain).order});
    } else if (rank == RankOf(attention.queries)) {
      // An extra. One that several heads share is worth packing, once, with its queries in the
      // lanes.
      const bool is_own = !tensor.getDefiningOp<graph::BroadcastOp>() &&
                          !tensor.getDefiningOp<graph::ConstantOp>() &&
                          graph::IterationOrder(graph::TypeOf(tensor)).back() == rank - 1;
      layouts.operands.push_back(is_own ? graph::LayoutOf(graph::TypeOf(tensor))
                                        : Panels(tensor, rank - 2, rank - 1, width));
    } else {
      layouts.operands.push_back(graph::LayoutOf(graph::TypeOf(tensor)));
    }
  }
  return WithAttentionResults(attention.op, layouts);
}

// Where the tiles outweigh the kernel, each lies whole, and the threads share them out from one
// transform to the other. If not, it is the kernel's matrices that they share out.
OpLayouts AnchorTiles(mlir::Operation* op) {
  const Value input = op->getOperand(0), result = op->getResult(0);
  OpLayouts layouts{{KeptOr(input, RankOf(input) - 1, Layout::RowMajor(RankOf(input)))},
                    Layout::RowMajor(RankOf(result))};
  auto dot = result.hasOneUse() ? mlir::dyn_cast<graph::DotOp>(*result.user_begin()) : nullptr;
  if (mlir::isa<graph::ToTilesOp>(op) && dot && dot.getLhs() == result &&
      dot.getLhsContracting() == ShapeRef(2) &&
      graph::TypicalCountOf(result) > graph::TypicalCountOf(dot.getRhs())) {
    layouts.result = {{1, 0, 2}};
  }
  return layouts;
}

}  // namespace

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op, const Description& cpu) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) return LayoutsOf(dot, cpu);
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) return LayoutsOf(conv, cpu);
  if (graph::IsAttention(op)) return Anchor(Attention(op), cpu);
  return IsTileTransform(op) ? std::optional(AnchorTiles(op)) : std::nullopt;
}

}  // namespace modelc::cpu
