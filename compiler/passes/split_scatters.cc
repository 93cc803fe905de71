// graph-split-scatters: gives each part of many updates a table of its own, and combines the
// tables.
//
//   bins.at[ids].add(terms)  →  bins + sum(zeros[parts, bins].at[part, ids[part]].add(terms[part]))
//
// Threads can then take the parts, and the result does not depend on how many there are. This pays
// where the table is much smaller than the updates, as in a histogram. Wide rows stay whole, since
// the threads of one kernel can share those out by their places.

#include "compiler/combiners.h"
#include "compiler/indexing/scatter_runs.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Join;
using graph::Shape;
using graph::SizesOf;
using mlir::Value;
using mlir::ValueRange;

// The tables together have at most one element for so many updates.
constexpr int64_t kUpdatesPerElement = 4;
constexpr int64_t kWidestRow = 15;
constexpr int64_t kPartsForThreads = 64;

// A part's sums must count as long, or they would be left to drift before they are added up.
constexpr int64_t kShortestPart = kLongestWholeSum + 1;

// Open updates may be few, and even then pay for a pass over the table. So that has to be small.
constexpr int64_t kLargestTableOfOpenUpdates = 4096;

Size PartsFor(graph::ScatterOp scatter, const ScatterRuns& runs) {
  const Size table = graph::ElementCount(scatter.getResult(0));
  const Size most =
      MinSize(runs.serial.size / kShortestPart,
              graph::ElementCount(scatter.getUpdates()[0]) / (kUpdatesPerElement * table));
  const int64_t own_items = (runs.batch.size * runs.columns.size / runs.row_width).typical();
  const Size limited = MinSize(most, kPartsForThreads / own_items);
  if (limited.most() < 2) return 1;
  if (limited.is_open())
    return table.most() <= kLargestTableOfOpenUpdates ? MaxSize(limited, 1) : 1;
  const int64_t wanted = limited.fixed();
  // Equal parts need no padding.
  for (int64_t parts = wanted; 2 * parts > wanted; --parts) {
    if (runs.serial.size.IsMultipleOf(parts)) return parts;
  }
  return wanted;
}

// Rearranges updates or indices as [parts, serial, the other dimensions...].
Value InParts(Value value, Value padding, const LoopRun& serial, Size parts, Builder& builder) {
  const Shape others = graph::OtherDims(graph::RankOf(value), serial.dims);
  const Sizes sizes = graph::Pick(SizesOf(value), others);
  const Size length = CeilDiv(serial.size, parts);
  value = builder.Transpose(value, Join(serial.dims, others));
  value = builder.Reshape(value, Join(serial.size, sizes));
  value = PadTo(builder, value, padding, 0, parts * length);
  return builder.Reshape(value, Join(parts, length, sizes));
}

// An index must stay a broadcast, since that shows along which dimensions it is the same.
Value IndexInParts(Value index, const LoopRun& serial, SizesRef shape, Builder& builder) {
  Value own = index;
  for (int64_t dim : graph::OtherDims(graph::RankOf(index), serial.dims)) {
    if (!VariesAlong(index, dim)) own = builder.SliceDim(own, dim, 0, 1);
  }
  const Value zero = builder.Splat(0, graph::ElementOf(index));
  return builder.BroadcastTo(InParts(own, zero, serial, shape[0], builder), shape);
}

void Split(graph::ScatterOp scatter) {
  mlir::Operation* combines = graph::SoleCombinerOp(scatter.getCombiner());
  const bool is_sum = IsFloatSum(scatter.getCombiner());
  if (!combines || (!is_sum && DependsOnOrder(scatter.getCombiner())) ||
      graph::TypeOf(scatter.getResult(0)).getEncoding() ||
      graph::ElementCount(scatter.getResult(0)) == 0 ||
      graph::ElementCount(scatter.getUpdates()[0]) == 0) {
    return;
  }
  const ScatterRuns runs(scatter);
  // IndexInParts takes the first of the columns, so there must be one.
  if (runs.has_sliding_windows || runs.columns.size.is_open() || runs.batch.size.is_open() ||
      runs.row_width.most() > kWidestRow)
    return;
  const Size parts = PartsFor(scatter, runs);
  if (parts == 1) return;

  mlir::OpBuilder op_builder(scatter);
  Builder builder(op_builder, scatter.getLoc());
  auto widen = [&](Value value) { return is_sum ? builder.Widen(value) : value; };
  auto combine = [&](ValueRange a, ValueRange b) {
    return Builder::Values{op_builder
                               .create(scatter.getLoc(), combines->getName().getIdentifier(),
                                       {a[0], b[0]}, a[0].getType())
                               ->getResult(0)};
  };
  const Value input = widen(scatter.getInputs()[0]);
  const mlir::Type element = graph::ElementOf(input);
  // Adding +0 would change a -0.
  const Value identity =
      is_sum ? builder.Splat(-0.0, element)
             : builder.Identity(mlir::cast<graph::Elementwise>(combines).getOpcode(), element);

  const Value updates =
      InParts(widen(scatter.getUpdates()[0]), identity, runs.serial, parts, builder);
  Builder::Values indices;
  for (const Value index : scatter.getIndices())
    indices.push_back(IndexInParts(index, runs.serial, SizesOf(updates), builder));
  Shape indexed, window = {0};
  for (int64_t dim : scatter.getIndexed()) indexed.push_back(dim + 1);
  const Shape others = graph::OtherDims(graph::RankOf(scatter.getUpdates()[0]), runs.serial.dims);
  for (int64_t dim : scatter.getWindow())
    window.push_back(dim == graph::kNoDim ? dim : 2 + (llvm::find(others, dim) - others.begin()));

  const Value empty = builder.BroadcastTo(identity, Join(parts, SizesOf(input)));
  const Value tables = builder.Scatter(empty, updates, indices, indexed, window, combine)[0];
  const Value result = combine(input, builder.Reduce(tables, identity, 0, combine))[0];
  scatter.getResult(0).replaceAllUsesWith(
      builder.Convert(result, graph::ElementOf(scatter.getResult(0))));
  scatter.erase();
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  function.walk(Split);
  return mlir::success();
}

}  // namespace

Pass SplitScatters() {
  return {"graph-split-scatters", "Scatters parts of many updates into tables of their own", RunOn};
}

}  // namespace modelc
