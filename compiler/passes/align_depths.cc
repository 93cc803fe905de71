// graph-align-depths: pads the depth of large contractions with zeros, so that each line of an
// operand starts where the target can load a whole vector.
//
// An image's 3 channels of bf16 become 4, and a depth of 50,257 becomes 50,264. The copy costs less
// than loading each element by itself, once for every tile that needs it. The gradient of that
// convolution's filter reads the same copy, although the channels are then its rows.

#include <tuple>

#include "compiler/indexing/access.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::SizesOf;

// The zeros that make a line of `operand` along `dim` whole vectors. Half a vector is fast enough,
// where a whole one would be mostly zeros. An open line would be copied even if it were whole.
int64_t MissingElements(mlir::Value operand, int64_t dim, int64_t alignment) {
  if (SizesOf(operand)[dim].is_open()) return 0;
  const int64_t size = SizesOf(operand)[dim].fixed(),
                vector = alignment / graph::ElementBytes(graph::ElementOf(operand));
  if (vector < 2 || size < 2) return 0;
  return llvm::alignTo(size, 2 * size <= vector ? vector / 2 : vector) - size;
}

class Aligner {
 public:
  explicit Aligner(int64_t alignment) : alignment_(alignment) {}

  // `dims` are the depth of each operand.
  void AlignDepth(mlir::Operation* op, std::array<int64_t, 2> dims) {
    const int64_t missing = MissingElements(op->getOperand(0), dims[0], alignment_);
    if (missing == 0) return;
    mlir::OpBuilder ops(op);
    graph::Builder builder(ops, op->getLoc());
    for (auto [operand, dim] : llvm::zip(op->getOpOperands(), dims))
      operand.set(Padded(operand.get(), dim, missing, builder));
  }

  // For the gradient of a filter, whose batch is the image's channels. It matters only if those are
  // the image's last dimension. The results of the added rows are dropped.
  void AlignBatch(graph::ConvOp conv) {
    auto image = conv.getInput().getDefiningOp<graph::TransposeOp>();
    const int64_t missing = MissingElements(conv.getInput(), 0, alignment_);
    if (missing == 0 || !image || image.getPermutation()[0] + 1 != graph::RankOf(image)) return;
    mlir::OpBuilder ops(conv);
    graph::Builder builder(ops, conv.getLoc());
    const mlir::Value input = Padded(image, 0, missing, builder);
    mlir::Operation* taller = ops.clone(*conv);
    taller->setOperand(0, input);
    Sizes shape(SizesOf(conv));
    shape[0] += missing;
    taller->getResult(0).setType(graph::WithSizes(graph::TypeOf(conv), shape));
    conv.replaceAllUsesWith(builder.SliceDim(taller->getResult(0), 0, 0, SizesOf(conv)[0]));
    conv.erase();
  }

 private:
  // It pads before a transpose, so that ops which take a tensor in different orders share one copy.
  mlir::Value Padded(mlir::Value value, int64_t dim, int64_t missing, graph::Builder& builder) {
    if (auto transpose = value.getDefiningOp<graph::TransposeOp>()) {
      const graph::ShapeRef order = transpose.getPermutation();
      return builder.Transpose(Padded(transpose.getInput(), order[dim], missing, builder), order);
    }
    mlir::Value& copy = copies_[{builder.op_builder().getBlock(), value, dim}];
    if (copy) return copy;
    const graph::Shape low(graph::RankOf(value), 0);
    graph::Shape high = low;
    high[dim] = missing;
    return copy = builder.Pad(value, builder.Splat(0, graph::ElementOf(value)), low, high);
  }

  int64_t alignment_;
  // Ops are visited in order, so a copy comes before all the ops of its block that find it here.
  llvm::DenseMap<std::tuple<mlir::Block*, mlir::Value, int64_t>, mlir::Value> copies_;
};

// Whether it has more products than the device does operations during a few launches, and uses each
// element of its operands often enough to pay for a copy.
bool IsWorthAligning(mlir::Operation* op, double depth, const Costs& costs) {
  const double products = depth * graph::TypicalCountOf(op->getResult(0));
  double copied = 0;
  for (mlir::Value operand : op->getOperands())
    copied += operand.getDefiningOp<graph::ConstantOp>() ? 0 : graph::TypicalCountOf(operand);
  return products > 4 * costs.per_wide_launch + 8 * costs.per_byte * copied;
}

void Align(graph::DotOp dot, const Costs& costs, Aligner& aligner) {
  const graph::Shape depth =
      graph::Pick(graph::TypicalShapeOf(dot.getLhs()), dot.getLhsContracting());
  if (depth.size() != 1 || !IsWorthAligning(dot, depth[0], costs)) return;
  // The gradient of a weight sums over rows, which may be as many as they like.
  const int64_t left = dot.getLhsContracting()[0], right = dot.getRhsContracting()[0];
  if (left + 1 == graph::RankOf(dot.getLhs()) || right + 1 == graph::RankOf(dot.getRhs()))
    aligner.AlignDepth(dot, {left, right});
}

void Align(graph::ConvOp conv, const Costs& costs, Aligner& aligner) {
  const SizesRef kernel = SizesOf(conv.getKernel());
  if (conv.getGroups() > 1 ||
      !IsWorthAligning(conv, graph::Product(kernel.drop_front()).typical(), costs))
    return;
  // The gradient of a kernel has a window about as large as the image, and sums over the batch.
  if (LargeValueOf(graph::Product(kernel.drop_front(2))) >
      LargeValueOf(graph::Product(SizesOf(conv).drop_front(2)))) {
    aligner.AlignBatch(conv);
  } else {
    aligner.AlignDepth(conv, {1, 1});
  }
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, int64_t alignment, const Costs& costs) {
  Aligner aligner(alignment);
  function.walk([&](mlir::Operation* op) {
    if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) return Align(dot, costs, aligner);
    if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) Align(conv, costs, aligner);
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
