// graph-arrange-reductions: merges sibling reductions, and splits long ones in two stages.
//
// Siblings, such as the sums of x and of x² in batch norm, become one op that reads x once.
//
// The first stage of a split has enough results to share between threads, and reads memory in
// order. Shorter sums also lose less to rounding. Reducing [8, 56, 56, 64] over [0, 1, 2] becomes:
//
//   [8, 56, 56, 64] over [2]  →  [8, 56, 64] over [0, 1]  →  [64]
//
// A reduction that may become the summary of a contraction is only marked. If it does not become
// one, graph-merge-fusions splits it.
//
// A long scan is split too, since its rounding errors would add up. Each block is scanned by
// itself, and then combined with a scan of the totals of the blocks before it:
//
//   [1 1 1 | 1 1 1]  →  [1 2 3 | 1 2 3] + [0 | 3]  →  [1 2 3 | 4 5 6]

#include "compiler/combiners.h"
#include "compiler/indexing/summary.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"
#include "compiler/passes/sibling_reductions.h"
#include "dialects/graph/builder.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeOf;
using mlir::Value;

// The Gram matrix of a tall, narrow table is such a product.
void ExpandIfTiny(graph::DotOp dot, const Costs& costs) {
  const graph::ShapeRef lhs = ShapeOf(dot.getLhs());
  const int64_t results = graph::Product(ShapeOf(dot).drop_front(dot.getLhsBatch().size()));
  if (results > costs.too_few_for_a_tile || !graph::IsFloat(dot) ||
      graph::Product(graph::Pick(lhs, dot.getLhsContracting())) <= kLongestWholeSum) {
    return;
  }
  mlir::OpBuilder op_builder(dot);
  Builder builder(op_builder, dot.getLoc());
  dot.replaceAllUsesWith(AsSumOfProducts(dot, builder));
  dot.erase();
}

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
template <typename ReductionOp>
Builder::Values SplitDim(ReductionOp reduce, int64_t dim, int64_t limit, Builder& builder) {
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

graph::ScanOp ScanLike(graph::ScanOp model, mlir::ValueRange inputs, int64_t dim,
                       mlir::OpBuilder& builder) {
  auto scan = mlir::cast<graph::ScanOp>(builder.clone(*model));
  scan.getInputsMutable().assign(inputs);
  scan.setDim(dim);
  for (auto [result, input] : llvm::zip(scan.getResults(), inputs)) result.setType(input.getType());
  return scan;
}

// Applies a combiner at each index of whole tensors, which stand for its arguments.
Builder::Values CombineTensors(mlir::Region& combiner, mlir::ValueRange tensors, Builder& builder) {
  const graph::ShapeRef shape = ShapeOf(tensors[0]);
  mlir::IRMapping copies;
  copies.map(combiner.getArguments(), tensors);
  for (mlir::Operation& op : combiner.front().without_terminator()) {
    Value copy = builder.op_builder().clone(op, copies)->getResult(0);
    if (mlir::isa<graph::ConstantOp>(op)) {
      copies.map(op.getResult(0), builder.BroadcastTo(copy, shape));
    } else {
      copy.setType(graph::TypeOf(copy).clone(shape));
    }
  }
  return llvm::map_to_vector<2>(combiner.front().back().getOperands(),
                                [&](Value result) { return copies.lookup(result); });
}

void Split(graph::ScanOp scan, int64_t longest, const Costs& costs) {
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t dim = scan.getDim(), length = graph::ShapeOf(type)[dim];
  auto is_f32 = [](Value result) { return graph::ElementOf(result).isF32(); };
  const bool is_widened = costs.scans_sums_in_f64 && IsFloatSum(scan.getCombiner()) &&
                          llvm::all_of(scan.getResults(), is_f32);
  if (length <= longest || type.getEncoding() || is_widened || !DependsOnOrder(scan.getCombiner()))
    return;

  mlir::OpBuilder op_builder(scan);
  Builder builder(op_builder, scan.getLoc());
  graph::ScanOp within =
      ScanLike(scan, SplitDim(scan, dim, kSumBlock, builder), dim + 1, op_builder);
  const graph::ShapeRef blocked = ShapeOf(within.getResult(0));
  const int64_t blocks = blocked[dim], block = blocked[dim + 1];

  // Each block's total moves to the place of the next block.
  Shape low(blocked.size(), 0), high = low;
  low[dim] = 1;
  high[dim] = -1;
  Builder::Values totals;
  for (auto [result, init] : llvm::zip(within.getResults(), scan.getInits()))
    totals.push_back(builder.Pad(builder.SliceDim(result, dim + 1, block - 1, 1), init, low, high));
  graph::ScanOp before = ScanLike(scan, totals, dim, op_builder);

  Builder::Values operands;
  for (Value result : before.getResults()) operands.push_back(builder.BroadcastTo(result, blocked));
  llvm::append_range(operands, within.getResults());
  Shape padded(graph::ShapeOf(type));
  padded[dim] = blocks * block;
  for (auto [result, combined] :
       llvm::zip(scan.getResults(), CombineTensors(scan.getCombiner(), operands, builder))) {
    result.replaceAllUsesWith(builder.SliceDim(builder.Reshape(combined, padded), dim, 0, length));
  }
  scan.erase();
  Split(before, kSumBlock, costs);  // It is small, so a further stage costs little.
}

// With few rows, the reduction is better fused with its readers.
bool MayBeSummary(graph::ReduceOp reduce) {
  constexpr int64_t kLeastRows = 128;
  constexpr unsigned kMostResults = 4;
  return reduce.getNumResults() <= kMostResults && graph::CountOf(reduce.getResult(0)) > 1 &&
         graph::CountOf(reduce.getInputs()[0]) >=
             kLeastRows * graph::CountOf(reduce.getResult(0)) &&
         FollowsContraction(reduce);
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  function.walk([&](graph::DotOp dot) { ExpandIfTiny(dot, costs); });
  graph::ForEachBlock(function.front(), MergeSiblingReductions);
  function.walk([&](graph::ReduceOp reduce) {
    if (costs.has_summaries && MayBeSummary(reduce)) {
      reduce->setAttr(kSummaryAttribute, mlir::UnitAttr::get(reduce.getContext()));
    } else {
      Split(reduce, costs);
    }
  });
  if (!costs.scans_in_parts)
    function.walk([&](graph::ScanOp scan) { Split(scan, kLongestWholeSum, costs); });
  return mlir::success();
}

}  // namespace

void SplitWithLayouts(graph::ReduceOp reduce, const Costs& costs) {
  mlir::OpBuilder op_builder(reduce);
  Builder builder(op_builder, reduce.getLoc());
  // It works on views that have their dimensions in the order of memory, and so need no layouts.
  const Shape order = graph::LayoutOf(graph::TypeOf(reduce.getInputs()[0])).order;
  Builder::Values inputs;
  for (Value input : reduce.getInputs()) {
    const auto plain =
        mlir::RankedTensorType::get(graph::Pick(ShapeOf(input), order), graph::ElementOf(input));
    inputs.push_back(graph::TransposeOp::create(op_builder, reduce.getLoc(), plain, input, order));
  }
  Shape dims, kept;
  for (auto [place, dim] : llvm::enumerate(order)) {
    if (llvm::is_contained(reduce.getDims(), dim)) {
      dims.push_back(place);
    } else {
      kept.push_back(dim);
    }
  }
  graph::ReduceOp plain = ReduceLike(reduce, inputs, dims, op_builder);
  Shape back = graph::Sequence(0, std::ssize(kept));
  llvm::sort(back, [&](int64_t a, int64_t b) { return kept[a] < kept[b]; });
  for (auto [old, result] : llvm::zip(reduce.getResults(), plain.getResults())) {
    result.setType(graph::TypeOf(result).dropEncoding());
    old.replaceAllUsesWith(
        graph::TransposeOp::create(op_builder, reduce.getLoc(), old.getType(), result, back));
  }
  reduce.erase();
  Split(plain, costs);
}

Pass ArrangeReductions(const Costs& costs) {
  return {"graph-arrange-reductions",
          "Merges sibling reductions, and splits long ones and long scans",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
