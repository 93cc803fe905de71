// graph-arrange-reductions: merges sibling reductions, and splits long ones in two stages.
//
// Siblings, such as the sums of x and of x² in batch norm, become one op that reads x once.
//
// The first stage of a split has enough results to share between threads, and reads memory in
// order. Shorter sums also lose less to rounding. Reducing [8, 56, 56, 64] over [0, 1, 2] becomes:
//
//   [8, 56, 56, 64] over [2]  →  [8, 56, 64] over [0, 1]  →  [64]

#include "compiler/passes/passes.h"
#include "compiler/passes/sibling_reductions.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeOf;
using mlir::Value;

graph::ReduceOp ReduceLike(graph::ReduceOp model, mlir::ValueRange inputs, graph::ShapeRef dims,
                           mlir::OpBuilder& builder) {
  auto reduce = mlir::cast<graph::ReduceOp>(builder.clone(*model));
  reduce.getInputsMutable().assign(inputs);
  reduce.setDims(dims);
  const Shape shape = *reduce.inferShape();
  for (Value result : reduce.getResults()) result.setType(graph::TypeOf(result).clone(shape));
  return reduce;
}

// Makes two dimensions of `dim`, of which the second has at most `limit` elements.
Builder::Values SplitDim(graph::ReduceOp reduce, int64_t dim, int64_t limit, Builder& builder) {
  Shape shape(ShapeOf(reduce.getInputs()[0]));
  int64_t part = limit;
  while (part > limit / 4 && shape[dim] % part != 0) --part;
  if (shape[dim] % part != 0) part = limit;
  const Shape low(shape.size(), 0);
  Shape high = low;
  high[dim] = llvm::alignTo(shape[dim], part) - shape[dim];
  shape[dim] = (shape[dim] + high[dim]) / part;
  shape.insert(shape.begin() + dim + 1, part);
  Builder::Values inputs;
  for (auto [input, init] : llvm::zip(reduce.getInputs(), reduce.getInits())) {
    inputs.push_back(builder.Reshape(builder.Pad(input, init, low, high), shape));
  }
  return inputs;
}

void Split(graph::ReduceOp reduce, const Costs& costs) {
  const graph::ShapeRef shape = ShapeOf(reduce.getInputs()[0]);
  Shape dims(reduce.getDims());
  if (dims.empty() || graph::TypeOf(reduce.getInputs()[0]).getEncoding()) return;
  const bool rows = graph::Product(shape.drop_front(dims.back() + 1)) == 1;
  const int64_t longest = rows ? costs.longest_row : costs.longest_column;
  if (graph::Product(graph::Pick(shape, dims)) <= longest) return;
  const int64_t limit = longest / 4;  // The most elements that the first stage combines.

  // The first stage takes dims[first:], and perhaps a part of the dimension before them.
  size_t first = dims.size();
  int64_t part = 1;
  while (part * shape[dims[first - 1]] <= limit) part *= shape[dims[--first]];
  mlir::OpBuilder op_builder(reduce);
  Builder builder(op_builder, reduce.getLoc());
  Builder::Values inputs = reduce.getInputs();
  Shape inner(dims.begin() + first, dims.end());
  if (part == 1 || part < limit / 16) {
    inputs = SplitDim(reduce, dims[first - 1], limit / part, builder);
    inner.insert(inner.begin(), dims[first - 1]);
    for (int64_t& dim : inner) ++dim;
  }
  dims.truncate(first);
  graph::ReduceOp partial = ReduceLike(reduce, inputs, inner, op_builder);
  graph::ReduceOp total = ReduceLike(reduce, partial.getResults(), dims, op_builder);
  reduce.replaceAllUsesWith(total);
  reduce.erase();
  Split(total, costs);
}

}  // namespace

mlir::LogicalResult ArrangeReductions(mlir::func::FuncOp function, const Target& target) {
  graph::ForEachBlock(function.front(), MergeSiblingReductions);
  function.walk([&](graph::ReduceOp reduce) { Split(reduce, target.costs()); });
  return mlir::success();
}

}  // namespace modelc
