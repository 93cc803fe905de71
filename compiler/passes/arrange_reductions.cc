// graph-arrange-reductions: merges sibling reductions, and splits long ones in two stages.
//
// Siblings, such as the sums of x and of x² in batch norm, become one op that reads x once.
//
// The first stage of a split has enough results to share between threads, and reads memory in
// order. Shorter sums also lose less to rounding. Reducing [8, 56, 56, 64] over [0, 1, 2] becomes:
//
//   [8, 56, 56, 64] over [2]  →  [8, 56, 64] over [0, 1]  →  [64]
//
// An open dimension of n is cut into ⌈n / limit⌉ parts of min(n, limit), so a short one is never
// padded. The emitters keep a sum of open length accurate, and this split serves only their speed.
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
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"
#include "compiler/passes/sibling_reductions.h"
#include "dialects/graph/builder.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::SizesOf;
using mlir::Value;

// The Gram matrix of a tall, narrow table is such a product.
void ExpandIfTiny(graph::DotOp dot, const Costs& costs) {
  const SizesRef lhs = SizesOf(dot.getLhs());
  const Size results = graph::Product(SizesOf(dot).drop_front(dot.getLhsBatch().size()));
  if (results.most() > costs.too_few_for_a_tile || !graph::IsFloat(dot) ||
      graph::Product(graph::Pick(lhs, dot.getLhsContracting())).most() <= kLongestWholeSum) {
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
  const Sizes shape = *reduce.inferShape();
  for (Value result : reduce.getResults())
    result.setType(graph::WithSizes(graph::TypeOf(result), shape));
  return reduce;
}

// Makes two dimensions of `dim`, of which the second has at most `limit` elements.
template <typename ReductionOp>
Builder::Values SplitDim(ReductionOp reduce, int64_t dim, int64_t limit, Builder& builder) {
  Sizes shape(SizesOf(reduce.getInputs()[0]));
  const Size length = shape[dim];
  int64_t even = limit;
  while (even > limit / 4 && !length.IsMultipleOf(even)) --even;
  const bool is_even = length.IsMultipleOf(even);
  const Size part = is_even ? even : MinSize(length, limit);
  shape[dim] = CeilDiv(length, is_even ? even : limit);
  const Size padded = shape[dim] * part;
  shape.insert(shape.begin() + dim + 1, part);
  Builder::Values inputs;
  for (auto [input, init] : llvm::zip(reduce.getInputs(), reduce.getInits())) {
    inputs.push_back(builder.Reshape(PadTo(builder, input, init, dim, padded), shape));
  }
  return inputs;
}

// Whether a few element-wise ops and moves lead from the value to a broadcast, as they do from the
// statistics of a softmax or a norm.
bool IsBroadcastAgain(Value value, int steps = 8) {
  return steps > 0 && llvm::any_of(value.getUsers(), [&](mlir::Operation* user) {
           const bool spreads =
               mlir::isa<graph::BroadcastOp>(user) &&
               graph::ElementCount(user->getResult(0)) != graph::ElementCount(value);
           return spreads || ((IsMove(user) || mlir::isa<graph::Elementwise>(user)) &&
                              IsBroadcastAgain(user->getResult(0), steps - 1));
         });
}

// Whether few threads would do all of it, if it turned out to be long. The rows of a softmax or a
// norm stay whole all the same, since two stages would make five kernels of one.
bool HasFewResults(graph::ReduceOp reduce, bool rows, const Costs& costs) {
  constexpr int64_t kColumnsOfThread = 16;  // A cache line of f32.
  const Size results = graph::ElementCount(reduce.getResult(0));
  auto is_broadcast = [](Value result) { return IsBroadcastAgain(result); };
  return results.typical() < costs.min_parallelism * (rows ? 1 : kColumnsOfThread) &&
         (results == 1 || !rows || llvm::none_of(reduce.getResults(), is_broadcast));
}

// A later stage has little to do, so it is split again only if it is typically long.
enum class Stage { kFirst, kLater };

void Split(graph::ReduceOp reduce, const Costs& costs, Stage stage = Stage::kFirst) {
  const SizesRef shape = SizesOf(reduce.getInputs()[0]);
  Shape dims(reduce.getDims());
  if (dims.empty() || graph::TypeOf(reduce.getInputs()[0]).getEncoding()) return;
  const bool rows = graph::Product(shape.drop_front(dims.back() + 1)) == 1;
  const int64_t longest = rows ? costs.longest_row : costs.longest_column;
  Shape lengths = shape.typical();  // Those that the stages are chosen for.
  auto is_long = [&] { return graph::BoundedProduct(graph::Pick(lengths, dims)) > longest; };
  if (!is_long() && stage == Stage::kFirst && shape.is_open() && HasFewResults(reduce, rows, costs))
    lengths = llvm::map_to_vector<6>(shape, [](Size size) { return size.most(); });
  if (!is_long()) return;
  const int64_t limit = longest / 4;  // The most elements that the first stage combines.

  // The first stage takes dims[first:], and perhaps a part of the dimension before them.
  size_t first = dims.size();
  int64_t part = 1;
  while (lengths[dims[first - 1]] <= limit / part) part *= lengths[dims[--first]];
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
  Split(total, costs, Stage::kLater);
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
  const SizesRef shape = SizesOf(tensors[0]);
  mlir::IRMapping copies;
  copies.map(combiner.getArguments(), tensors);
  for (mlir::Operation& op : combiner.front().without_terminator()) {
    Value copy = builder.op_builder().clone(op, copies)->getResult(0);
    if (mlir::isa<graph::ConstantOp>(op)) {
      copies.map(op.getResult(0), builder.BroadcastTo(copy, shape));
    } else {
      copy.setType(graph::WithSizes(graph::TypeOf(copy), shape));
    }
  }
  return llvm::map_to_vector<2>(combiner.front().back().getOperands(),
                                [&](Value result) { return copies.lookup(result); });
}

// Each stage is more kernels, so an open line gets only the stages that this length needs.
constexpr int64_t kLongestOpenLine = kSumBlock * kSumBlock * kSumBlock;

void Split(graph::ScanOp scan, int64_t longest, int64_t longest_open, const Costs& costs) {
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t dim = scan.getDim();
  const Size length = SizesOf(type)[dim];
  auto is_f32 = [](Value result) { return graph::ElementOf(result).isF32(); };
  // Every sum of open length has an accumulator of f64.
  const bool is_widened = costs.scans_sums_in_f64 && IsFloatSum(scan.getCombiner()) &&
                          (length.is_open() || llvm::all_of(scan.getResults(), is_f32));
  const int64_t most = length.is_open() ? std::min(length.most(), longest_open) : length.fixed();
  if (most <= longest || type.getEncoding() || is_widened || !DependsOnOrder(scan.getCombiner()))
    return;

  mlir::OpBuilder op_builder(scan);
  Builder builder(op_builder, scan.getLoc());
  graph::ScanOp within =
      ScanLike(scan, SplitDim(scan, dim, kSumBlock, builder), dim + 1, op_builder);
  const SizesRef blocked = SizesOf(within.getResult(0));
  const Size blocks = blocked[dim], block = blocked[dim + 1];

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
  Sizes padded(SizesOf(type));
  padded[dim] = blocks * block;
  for (auto [result, combined] :
       llvm::zip(scan.getResults(), CombineTensors(scan.getCombiner(), operands, builder))) {
    result.replaceAllUsesWith(builder.SliceDim(builder.Reshape(combined, padded), dim, 0, length));
  }
  scan.erase();
  // It is small, so a further stage costs little.
  Split(before, kSumBlock, longest_open / kSumBlock, costs);
}

// With few rows, the reduction is better fused with its readers.
bool MayBeSummary(graph::ReduceOp reduce) {
  constexpr int64_t kLeastRows = 128;
  constexpr unsigned kMostResults = 4;
  return reduce.getNumResults() <= kMostResults && graph::TypicalCountOf(reduce.getResult(0)) > 1 &&
         graph::TypicalCountOf(reduce.getInputs()[0]) >=
             kLeastRows * graph::TypicalCountOf(reduce.getResult(0)) &&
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
    function.walk(
        [&](graph::ScanOp scan) { Split(scan, kLongestWholeSum, kLongestOpenLine, costs); });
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
    const auto plain = graph::TensorOf(graph::Pick(SizesOf(input), order), graph::ElementOf(input));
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
