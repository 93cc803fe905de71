#include "backends/cuda/codegen/layouts.h"

#include "backends/cuda/abi.h"
#include "compiler/indexing/access.h"
#include "llvm/ADT/SetVector.h"

namespace modelc::cuda {
namespace {

using graph::Join;
using graph::Layout;
using graph::RankOf;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;

bool MakesWholeCopies(Value tensor, int64_t dim) {
  return (graph::SizesOf(tensor)[dim] * graph::ElementBytes(graph::ElementOf(tensor)))
      .IsMultipleOf(kAlignment);
}

// With the lines last, unless only the depth makes whole 16-byte copies.
Layout Packed(Value operand, ShapeRef lines, ShapeRef depth) {
  auto is_whole = [&](ShapeRef dims) {
    return !dims.empty() && MakesWholeCopies(operand, dims.back());
  };
  const Shape others = graph::OtherDims(RankOf(operand), lines, depth);
  return {is_whole(depth) && !is_whole(lines) ? Join(others, lines, depth)
                                              : Join(others, depth, lines)};
}

// Whether element-wise ops take the value to a result of the program, or to other devices.
bool ReachesResult(Value value) {
  constexpr size_t kMostVisits = 32;
  llvm::SetVector<mlir::Operation*> found(value.user_begin(), value.user_end());
  for (size_t i = 0; i < found.size() && i < kMostVisits; ++i) {
    if (!mlir::isa<graph::Primitive>(found[i])) return true;
    if (mlir::isa<graph::Elementwise>(found[i])) found.insert_range(found[i]->getUsers());
  }
  return false;
}

// The gradient of a weight is often transposed and then added to the weight, which is row-major. If
// the product is written that way, the whole update can be its epilogue. One of `minors` must be
// the minor dimension.
Layout ResultLayout(Value result, ShapeRef minors, const Layout& otherwise) {
  Value moved = result;
  while (moved.hasOneUse() && mlir::isa<graph::ConvertOp>(*moved.user_begin()))
    moved = moved.user_begin()->getResult(0);
  auto transpose =
      moved.hasOneUse() ? mlir::dyn_cast<graph::TransposeOp>(*moved.user_begin()) : nullptr;
  if (!transpose || !llvm::is_contained(minors, transpose.getPermutation().back()) ||
      !MakesWholeCopies(result, transpose.getPermutation().back()) || !ReachesResult(transpose)) {
    return otherwise;
  }
  return {Shape(transpose.getPermutation())};
}

OpLayouts Anchor(graph::DotOp dot) {
  auto side = [](Value operand, ShapeRef lines, ShapeRef depth) {
    return KeptOr(operand, Join(lines, depth), Packed(operand, lines, depth));
  };
  return {{side(dot.getLhs(), dot.getLhsFree(), dot.getLhsContracting()),
           side(dot.getRhs(), dot.getRhsFree(), dot.getRhsContracting())},
          ResultLayout(dot, graph::Sequence(std::ssize(dot.getLhsBatch()), RankOf(dot)),
                       Layout::RowMajor(RankOf(dot)))};
}

OpLayouts Anchor(graph::ConvOp conv) {
  const int64_t rank = RankOf(conv);
  const Layout channels_last = Layout::WithMinor(rank, 1);
  if (IsDepthwise(conv)) return {{channels_last, Layout::WithMinor(rank, 0)}, channels_last};
  // The gradient of a kernel has the image's channels as its batch.
  const Shape depth = Join(graph::Sequence(2, rank), 1);
  return {{KeptOr(conv.getInput(), {0, 1}, channels_last),
           KeptOr(conv.getKernel(), {0, 1}, Packed(conv.getKernel(), 0, depth))},
          ResultLayout(conv, 1, channels_last)};
}

// Any order of the heads will do, so that splitting and joining them moves nothing.
OpLayouts AnchorAttention(mlir::Operation* op) {
  OpLayouts layouts;
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    if (!IsReadFromMemory(operand)) break;
    const int64_t rank = RankOf(operand.get());
    layouts.operands.push_back(KeptOr(operand.get(), rank - 1, Layout::RowMajor(rank)));
  }
  return WithAttentionResults(op, layouts);
}

}  // namespace

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) return Anchor(dot);
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) return Anchor(conv);
  if (graph::IsAttention(op)) return AnchorAttention(op);
  return std::nullopt;
}

}  // namespace modelc::cuda
