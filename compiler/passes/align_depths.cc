// graph-align-depths: pads the depth of large contractions with zeros, so that each line of an
// operand starts where the target can load a whole vector.
//
// An image's 3 channels of bf16 become 4, and a depth of 50,257 becomes 50,264. The copy costs less
// than loading each element by itself, once for every tile that needs it.

#include "compiler/indexing/access.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::ShapeOf;

// Half a vector is fast enough, where a whole one would be mostly zeros.
int64_t AlignedDepth(int64_t depth, int64_t vector) {
  return llvm::alignTo(depth, 2 * depth <= vector ? vector / 2 : vector);
}

void Align(mlir::Operation* op, std::array<int64_t, 2> dims, int64_t alignment) {
  const mlir::Value first = op->getOperand(0);
  const int64_t depth = ShapeOf(first)[dims[0]],
                vector = alignment / graph::ElementBytes(graph::ElementOf(first));
  if (vector < 2 || depth < 2) return;
  const int64_t missing = AlignedDepth(depth, vector) - depth;
  if (missing == 0) return;
  mlir::OpBuilder ops(op);
  graph::Builder builder(ops, op->getLoc());
  for (auto [operand, dim] : llvm::zip(op->getOpOperands(), dims)) {
    const graph::Shape low(graph::RankOf(operand.get()), 0);
    graph::Shape high = low;
    high[dim] = missing;
    operand.set(
        builder.Pad(operand.get(), builder.Splat(0, graph::ElementOf(operand.get())), low, high));
  }
}

// Whether it has more products than the device does operations during a few launches, and uses each
// element of its operands often enough to pay for a copy.
bool IsWorthAligning(mlir::Operation* op, double depth, const Costs& costs) {
  const double products = depth * graph::CountOf(op->getResult(0));
  double copied = 0;
  for (mlir::Value operand : op->getOperands())
    copied += operand.getDefiningOp<graph::ConstantOp>() ? 0 : graph::CountOf(operand);
  return products > 4 * costs.per_wide_launch + 8 * costs.per_byte * copied;
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, int64_t alignment, const Costs& costs) {
  function.walk([&](graph::DotOp dot) {
    const graph::Shape depth = graph::Pick(ShapeOf(dot.getLhs()), dot.getLhsContracting());
    if (depth.size() != 1 || !IsWorthAligning(dot, depth[0], costs)) return;
    // The gradient of a weight sums over rows, which may be as many as they like.
    const int64_t left = dot.getLhsContracting()[0], right = dot.getRhsContracting()[0];
    if (left + 1 == graph::RankOf(dot.getLhs()) || right + 1 == graph::RankOf(dot.getRhs()))
      Align(dot, {left, right}, alignment);
  });
  function.walk([&](graph::ConvOp conv) {
    const graph::ShapeRef kernel = ShapeOf(conv.getKernel());
    // The gradient of a kernel has a window about as large as the image, and sums over the batch.
    const bool is_gradient =
        graph::Product(kernel.drop_front(2)) > graph::Product(ShapeOf(conv).drop_front(2));
    if (conv.getGroups() == 1 && !is_gradient &&
        IsWorthAligning(conv, graph::Product(kernel.drop_front()), costs))
      Align(conv, {1, 1}, alignment);
  });
  return ApplyRewrites(function);
}

}  // namespace

Pass AlignDepths(int64_t alignment, const Costs& costs) {
  return {"graph-align-depths",
          "Pads the depth of large contractions to what the target loads at once",
          [=](mlir::func::FuncOp function) { return RunOn(function, alignment, costs); }};
}

}  // namespace modelc
