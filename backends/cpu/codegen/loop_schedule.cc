#include "backends/cpu/codegen/loop_schedule.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/abi.h"
#include "backends/cpu/codegen/blocks.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "compiler/indexing/sole_reduction.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

using graph::Shape;
using graph::ShapeOf;
using llvm::divideCeilSigned;

// The registers of sums that hide the latency of an addition.
constexpr int kAccumulators = 4;

// An op of this ElementCost takes longer than storing its row and loading it again.
constexpr double kCostly = 16;

// With this many squares each way, a work item of a transpose uses whole cache lines.
constexpr int64_t kBestSquares = 4;
constexpr int64_t kMostSquares = 16;

// A depthwise convolution needs this many sums to hide the latency of two FMA units.
constexpr int kLongestStrip = 8;
// The taps along a row are unrolled, and their weights stay in registers.
constexpr int64_t kMostTaps = 7;

// A shorter stretch of columns is not worth keeping on the stack, and a longer one crowds L1.
constexpr int64_t kShortestStretch = 256;
constexpr int64_t kLongestStretch = 2048;

// Whether the choice called "method" is `special` rather than loops.
bool ChooseMethod(llvm::StringRef special, bool is_best, Chooser& chooser) {
  return chooser.Word("method", {"loops", special}, is_best ? special : "loops") == special;
}

// Loops.

// A vector that straddled two tiles of the layout could not be stored whole.
int64_t WithinTiles(int64_t lanes, mlir::RankedTensorType domain) {
  for (int64_t tile : graph::LayoutOf(domain).tile_sizes)
    lanes = tile < lanes ? tile : std::gcd(lanes, tile);
  return lanes;
}

int ChooseLanes(const LoopNest& nest, mlir::RankedTensorType domain, int native, Chooser& chooser) {
  if (!nest.vectorized) return chooser.Number("lanes", LegalValues::OneOf(1), 1);
  Shape legal;
  for (int lanes = 1; lanes <= kAccumulators * native; lanes *= 2)
    legal.push_back(WithinTiles(lanes, domain));
  return chooser.Number("lanes", LegalValues::OneOf(legal),
                        WithinTiles(nest.accumulates ? kAccumulators * native : native, domain));
}

// Of the tensors that the body reads more than once, the costly ones are kept, as far as the stack
// allows, and the arguments that no cache would hold are fetched ahead.
RowPasses ChooseRowPasses(mlir::Block& body, const Description& cpu, Chooser& chooser) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(body));
  IndexSpace space;
  llvm::SmallDenseMap<mlir::Value, int> reads;
  int64_t room = kMaxScratchBytes;
  RowPasses rows;
  Shape arguments;
  for (const auto& [value, point] : TraceAccesses(body, LoopPoint(domain, space), space)) {
    const mlir::RankedTensorType type = graph::TypeOf(value);
    if (type.getNumElements() != domain.getNumElements() || ++reads[value] != 2) continue;
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr) {
      arguments.push_back(mlir::cast<mlir::BlockArgument>(value).getArgNumber());
    } else if (mlir::isa<graph::Elementwise>(op) && ElementCost(op) >= kCostly) {
      const int64_t bytes =
          type.getDimSize(graph::IterationOrder(type).back()) * SizeOf(DTypeOf(value));
      if (bytes > room / 2) continue;
      rows.kept.push_back(op);
      room -= bytes;
    }
  }
  const bool may_keep = !rows.kept.empty();
  if (!chooser.Flag("keeps_rows", /*is_free=*/may_keep, may_keep)) rows.kept.clear();

  llvm::sort(arguments);
  const Shape far = llvm::filter_to_vector<6>(arguments, [&](int64_t argument) {
    return graph::StorageBytes(graph::TypeOf(body.getArgument(argument))) > cpu.l3_bytes / 4;
  });
  for (int64_t argument : chooser.Subset("prefetched_inputs", arguments, far))
    rows.prefetched.push_back(body.getArgument(argument));
  return rows;
}

// Reductions that have emitters of their own.

bool CanTakeStrips(graph::ConvOp conv, int64_t minor) {
  const graph::ShapeRef kernel = ShapeOf(conv.getKernel());
  // The element emitter compensates a long sum. Up to there, both add the taps in the same order.
  return minor == 1 && graph::RankOf(conv) >= 3 &&
         ShapeOf(conv)[1] == ShapeOf(conv.getInput())[1] && kernel.back() <= kMostTaps &&
         graph::Product(kernel.drop_front(2)) <= kSumBlock;
}

std::optional<DepthwiseSchedule> ChooseStrips(graph::ConvOp conv, int64_t minor,
                                              const Description& cpu, Chooser& chooser) {
  if (!CanTakeStrips(conv, minor) ||
      !ChooseMethod("strips", ShapeOf(conv).back() >= kLongestStrip / 2, chooser)) {
    return std::nullopt;
  }
  const int lanes = cpu.vector_bytes / SizeOf(ComputeType(DTypeOf(conv)));
  DepthwiseSchedule schedule{.conv = conv};
  schedule.lanes = chooser.Number("lanes", LegalValues::Doublings(1, lanes), lanes);
  schedule.strip = chooser.Number("strip", LegalValues::Range(1, kLongestStrip), kLongestStrip);
  return schedule;
}

// The input has to lie along `minor` too, and the longest stretch of sums has to fit the stack.
bool CanTakeColumns(graph::ReduceOp reduce, int64_t minor) {
  const mlir::RankedTensorType input = graph::TypeOf(reduce.getInputs()[0]);
  const int64_t along = graph::OtherDims(input.getRank(), reduce.getDims())[minor];
  const int64_t rows = LoopRun::Over(ReducedOrder(reduce), input.getShape()).size;
  int64_t bytes = 0;
  for (DType dtype : Accumulator(reduce.getCombiner(), rows).CarriedTypes()) bytes += SizeOf(dtype);
  return graph::IterationOrder(input).back() == along &&
         bytes * kLongestStretch <= kMaxScratchBytes;
}

std::optional<ColumnSchedule> ChooseColumns(graph::ReduceOp reduce, int64_t minor,
                                            const Description& cpu, Chooser& chooser) {
  const graph::ShapeRef shape = ShapeOf(reduce.getResult(0));
  const int64_t columns = shape[minor];
  const bool is_large = columns >= kShortestStretch &&
                        graph::StorageBytes(graph::TypeOf(reduce.getInputs()[0])) > cpu.l2_bytes;
  if (!CanTakeColumns(reduce, minor) || !ChooseMethod("columns", is_large, chooser))
    return std::nullopt;

  const int64_t lines = graph::Product(shape) / columns;
  const int64_t stretches_for_threads =
      std::min(divideCeilSigned(cpu.min_parallelism, lines), columns / kShortestStretch);
  const int64_t stretches =
      std::max(divideCeilSigned(columns, kLongestStretch), stretches_for_threads);
  ColumnSchedule schedule{.reduce = reduce, .minor = minor};
  // A stretch is whole cache lines, even of single bytes.
  schedule.stretch = chooser.Number(
      "item_columns", LegalValues::Range(kCacheLineBytes, kLongestStretch, kCacheLineBytes),
      llvm::alignTo(divideCeilSigned(columns, stretches), kCacheLineBytes));
  // Each row is a separate stream of reads.
  schedule.rows_at_once = chooser.Number(
      "rows_at_once", LegalValues::Range(1, 2 * cpu.memory_streams), cpu.memory_streams);
  return schedule;
}

}  // namespace

int NativeLanes(mlir::Block& body, const Description& cpu) {
  int64_t widest = 1;
  for (mlir::Operation& op : body) {
    for (mlir::Value operand : op.getOperands())
      widest = std::max(widest, SizeOf(ComputeType(DTypeOf(operand))));
  }
  return cpu.LoopLanes(widest);
}

LoopMethod ChooseForLoop(mlir::Block& body, const Description& cpu, Chooser& chooser) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(body));
  const LoopNest nest = LoopNest::Of(body);
  LoopSchedule schedule;
  schedule.lanes = ChooseLanes(nest, domain, NativeLanes(body, cpu), chooser);

  const int64_t vectors = std::max<int64_t>(nest.runs.back().size / schedule.lanes, 1);
  if (nest.parallel_runs) {
    // A row is never cut, so that its reductions are computed once.
    schedule.vectors_per_item =
        chooser.Number("vectors_per_item", LegalValues::OneOf(vectors), vectors);
    schedule.rows = ChooseRowPasses(body, cpu, chooser);
    return schedule;
  }
  const double vector_cost =
      std::max(TotalCost(body) / domain.getNumElements(), 1.0) * schedule.lanes;
  schedule.vectors_per_item =
      chooser.Number("vectors_per_item", LegalValues::Range(1, vectors),
                     std::clamp<int64_t>(cpu.item_cost / vector_cost, 1, vectors));
  return schedule;
}

LoopMethod ChooseForTranspose(mlir::Block& body, const Description& cpu, Chooser& chooser) {
  if (!ChooseMethod("squares", /*is_best=*/true, chooser)) return ChooseForLoop(body, cpu, chooser);
  return TransposeSchedule{
      chooser.Number("squares_per_item", LegalValues::Range(1, kMostSquares), kBestSquares)};
}

LoopMethod ChooseForReduction(mlir::Block& body, const Description& cpu, Chooser& chooser) {
  if (const auto sole = SoleReduction(body)) {
    const auto [op, minor] = *sole;
    if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) {
      if (const auto strips = ChooseStrips(conv, minor, cpu, chooser)) return *strips;
    } else if (auto reduce = mlir::dyn_cast<graph::ReduceOp>(op)) {
      if (const auto columns = ChooseColumns(reduce, minor, cpu, chooser)) return *columns;
    }
  }
  return ChooseForLoop(body, cpu, chooser);
}

}  // namespace modelc::cpu
