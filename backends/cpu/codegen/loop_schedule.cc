#include "backends/cpu/codegen/loop_schedule.h"

#include <algorithm>
#include <cmath>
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
using graph::SizesOf;
using llvm::divideCeilSigned;

// The registers of sums that hide the latency of an addition.
constexpr int kAccumulators = 4;

// An op of this ElementCost takes longer than storing its row and loading it again.
constexpr double kCostly = 16;

// Unrolling makes no more loads and ops than this.
constexpr size_t kMostUnrolledAccesses = 400;
// Shuffles of more bytes than this would have to cross the halves of a register.
constexpr int kMostInterleavedLanes = 16;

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

bool IsShort(Size size) { return size.is_fixed() && size.fixed() <= kLongestUnrolled; }

bool IsShortReduce(mlir::Operation* op) {
  auto reduce = mlir::dyn_cast<graph::ReduceOp>(op);
  return reduce && IsShort(LoopRun::Over(reduce.getDims(), SizesOf(reduce.getInputs()[0])).size);
}

// What decides how a body with short rows or short reductions is best unrolled.
struct ShortLoops {
  // Whether it has reductions, all of a few elements and none inside another.
  bool has_only_short_reductions = false;
  bool has_reductions = false;
  size_t accesses = 0;
  // Those of its loads that would need shuffles, or single loads, if it interleaved.
  int strided = 0, scattered = 0;
  // The longest step of a load between neighbours of the innermost run.
  int64_t longest_step = 0;
};

ShortLoops ShortLoopsOf(mlir::Block& body, const LoopNest& nest) {
  IndexSpace space;
  const Point point = LoopPoint(graph::TypeOf(DomainOf(body)), space);
  auto step_along = [&](const Access& access, size_t from_inside) -> int64_t {
    if (from_inside >= nest.runs.size()) return 0;
    const Shape& dims = nest.runs[nest.runs.size() - 1 - from_inside].dims;
    if (dims.empty()) return 0;
    const Size step = OffsetOf(access).FirstStep(point[dims.back()].AsAtom());
    return step.is_open() ? graph::kMaxElements : std::abs(step.fixed());
  };
  auto is_nested = [&](const Index& index) {
    auto inner = [&](const Atom* atom) {
      return llvm::is_contained(point, Index(atom)) ? Index() : Index(atom);
    };
    return !index.Substitute(inner).terms().empty();
  };
  ShortLoops loops;
  bool has_long_reduction = false;
  for (const Access& access : TraceAccesses(body, point, space)) {
    mlir::Operation* op = access.value.getDefiningOp();
    loops.accesses += op == nullptr || !IsMove(op) ? 1 : 0;
    if (op == nullptr) {
      const int64_t step = step_along(access, 1);
      if (step > 1) ++(step <= kLongestUnrolled ? loops.strided : loops.scattered);
      loops.longest_step = std::max(loops.longest_step, step_along(access, 0));
    } else if (mlir::isa<graph::GatherOp>(op)) {
      ++loops.scattered;
    } else if (IsInlineReduction(op)) {
      loops.has_reductions = true;
      has_long_reduction |= !IsShortReduce(op) || llvm::any_of(access.point, is_nested);
    }
  }
  loops.has_only_short_reductions = loops.has_reductions && !has_long_reduction;
  return loops;
}

// A reduction must be computed once for each row, and not be repeated for the rows of a vector.
bool CanInterleave(mlir::Block& body, const LoopNest& nest, const ShortLoops& loops) {
  return nest.runs.size() > 1 && IsShort(nest.runs.back().size) &&
         loops.accesses * nest.runs.back().size.fixed() <= kMostUnrolledAccesses &&
         graph::LayoutOf(graph::TypeOf(DomainOf(body))).tiled_dims.empty() &&
         !mlir::isa<graph::AssertOp>(body.back().getPrevNode()) && !nest.accumulates &&
         (!loops.has_reductions ||
          (loops.has_only_short_reductions && nest.parallel_runs == nest.runs.size() - 1));
}

// It compares the vector operations for one row of the innermost run.
bool InterleavingPays(mlir::Block& body, const LoopNest& nest, const ShortLoops& loops, int lanes) {
  // Of a loop's own, and of combining the lanes of a row while the rest waits for it.
  constexpr double kPerRow = 4, kPerRowOfReductions = 40;
  const double row = nest.runs.back().size.fixed();
  const double work = TotalCost(body) / graph::TypicalCountOf(DomainOf(body));
  const double by_rows =
      kPerRow + work * std::ceil(row / lanes) + (loops.has_reductions ? kPerRowOfReductions : 0);
  // A vector draws on `row` others. Only AVX-512 picks from two in one operation.
  const double shuffles = 2 * row * std::min((row - 1) * (lanes < 16 ? 2 : 1) / lanes, 1.0);
  const double moved = loops.strided + body.back().getNumOperands();
  const double interleaved = work * row / lanes + moved * shuffles + 4 * row * loops.scattered;
  return nest.runs[nest.runs.size() - 2].size.most() >= lanes && interleaved < by_rows;
}

// Unrolled reductions are independent from one vector to the next, so they hide their own latency.
int ChooseLanes(const LoopNest& nest, const LoopSchedule& schedule, mlir::RankedTensorType domain,
                int native, Chooser& chooser) {
  if (schedule.interleaves) {
    const int most = std::min(native, kMostInterleavedLanes);
    return chooser.Number("lanes", LegalValues::Doublings(1, most), most);
  }
  if (!nest.vectorized) return chooser.Number("lanes", LegalValues::OneOf(1), 1);
  Shape legal;
  for (int lanes = 1; lanes <= kAccumulators * native; lanes *= 2)
    legal.push_back(WithinTiles(lanes, domain));
  const bool has_latency = nest.accumulates && !schedule.unrolls_reductions;
  // A partial vector costs as much as a whole one, so it is kept narrower.
  const bool is_ragged = (nest.runs.back().size % (kAccumulators * native)).is_open();
  const int registers = !has_latency ? 1 : is_ragged ? kAccumulators / 2 : kAccumulators;
  return chooser.Number("lanes", LegalValues::OneOf(legal),
                        WithinTiles(registers * native, domain));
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
    if (graph::ElementCount(type) != graph::ElementCount(domain) || ++reads[value] != 2) continue;
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr) {
      arguments.push_back(mlir::cast<mlir::BlockArgument>(value).getArgNumber());
    } else if (mlir::isa<graph::Elementwise>(op) && ElementCost(op) >= kCostly) {
      const Size length = SizesOf(type)[graph::IterationOrder(type).back()];
      const int64_t element = SizeOf(DTypeOf(value)), fitting = room / 2 / element;
      if (length.least() > fitting) continue;
      rows.kept[op] = std::min(length.most(), fitting);
      room -= rows.kept[op] * element;
    }
  }
  const bool may_keep = !rows.kept.empty();
  if (!chooser.Flag("keeps_rows", /*is_free=*/may_keep, may_keep)) rows.kept.clear();

  llvm::sort(arguments);
  const Shape far = llvm::filter_to_vector<6>(arguments, [&](int64_t argument) {
    return graph::StorageSize(graph::TypeOf(body.getArgument(argument))).most() > cpu.l3_bytes / 4;
  });
  for (int64_t argument : chooser.Subset("prefetched_inputs", arguments, far))
    rows.prefetched.push_back(body.getArgument(argument));
  return rows;
}

// Reductions that have emitters of their own.

bool CanTakeStrips(graph::ConvOp conv, int64_t minor) {
  if (graph::IsOpen(conv.getKernel())) return false;
  const graph::ShapeRef kernel = graph::ShapeOf(conv.getKernel());
  // The element emitter compensates a long sum. Up to there, both add the taps in the same order.
  return minor == 1 && graph::RankOf(conv) >= 3 &&
         SizesOf(conv)[1] == SizesOf(conv.getInput())[1] && kernel.back() <= kMostTaps &&
         graph::Product(kernel.drop_front(2)) <= kSumBlock;
}

std::optional<DepthwiseSchedule> ChooseStrips(graph::ConvOp conv, int64_t minor,
                                              const Description& cpu, Chooser& chooser) {
  if (!CanTakeStrips(conv, minor) ||
      !ChooseMethod("strips", SizesOf(conv).back().most() >= kLongestStrip / 2, chooser)) {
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
  const Size rows = LoopRun::Over(ReducedOrder(reduce), graph::SizesOf(input)).size;
  int64_t bytes = 0;
  for (DType dtype : Accumulator(reduce.getCombiner(), rows).CarriedTypes()) bytes += SizeOf(dtype);
  // Of an open number of rows, only sums are kept from drifting.
  const bool drifts =
      rows.is_open() && DependsOnOrder(reduce.getCombiner()) && !IsFloatSum(reduce.getCombiner());
  return graph::IterationOrder(input).back() == along && !drifts &&
         bytes * kLongestStretch <= kMaxScratchBytes;
}

std::optional<ColumnSchedule> ChooseColumns(graph::ReduceOp reduce, int64_t minor,
                                            const Description& cpu, Chooser& chooser) {
  // An open width counts as large: loops are slow down wide rows, but narrow ones cost little here.
  Shape shape = graph::TypicalShapeOf(reduce.getResult(0));
  shape[minor] = std::min(std::max(shape[minor], 2 * kLongestStretch),
                          SizesOf(reduce.getResult(0))[minor].most());
  const int64_t columns = shape[minor];
  const mlir::RankedTensorType input = graph::TypeOf(reduce.getInputs()[0]);
  const bool has_open_rows = LoopRun::Over(reduce.getDims(), SizesOf(input)).size.is_open();
  const bool is_large =
      columns >= kShortestStretch && (has_open_rows || graph::TypicalBytes(input) > cpu.l2_bytes);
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
  // Each row is a separate stream of reads, unless whole rows follow each other as a single one.
  // With open rows, each group of them also takes a compensated addition.
  const int64_t most_rows = 2 * cpu.memory_streams;
  const int64_t best_rows = has_open_rows ? most_rows : stretches == 1 ? 1 : cpu.memory_streams;
  schedule.rows_at_once =
      chooser.Number("rows_at_once", LegalValues::Range(1, most_rows), best_rows);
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
  const int native = NativeLanes(body, cpu);
  const bool may_unroll = nest.accumulates || IsShort(nest.runs.back().size);
  const ShortLoops loops = may_unroll ? ShortLoopsOf(body, nest) : ShortLoops();
  if (CanInterleave(body, nest, loops)) {
    schedule.interleaves =
        chooser.Flag("interleaves", /*is_free=*/true,
                     InterleavingPays(body, nest, loops, std::min(native, kMostInterleavedLanes)));
  }
  if (schedule.interleaves) {
    schedule.unrolls_reductions = true;
  } else if (nest.accumulates && nest.vectorized && loops.has_only_short_reductions &&
             loops.accesses * kLongestUnrolled <= kMostUnrolledAccesses) {
    schedule.unrolls_reductions = chooser.Flag("unrolls_reductions", /*is_free=*/true, true);
  }
  schedule.lanes = ChooseLanes(nest, schedule, domain, native, chooser);

  const int64_t unrolled = schedule.interleaves ? nest.runs.back().size.fixed() : 1;
  const LoopRun& inner = nest.runs[nest.runs.size() - (schedule.interleaves ? 2 : 1)];
  const int64_t vectors = std::max<int64_t>(inner.size.typical() / schedule.lanes, 1);
  if (nest.parallel_runs && !schedule.interleaves) {
    // A row is never cut, so that its reductions are computed once.
    schedule.vectors_per_item =
        chooser.Number("vectors_per_item", LegalValues::OneOf(vectors), vectors);
    schedule.rows = ChooseRowPasses(body, cpu, chooser);
    return schedule;
  }
  const double vector_cost =
      std::max(TotalCost(body) / graph::TypicalCountOf(domain), 1.0) * schedule.lanes * unrolled;
  const auto affordable = std::max<int64_t>(cpu.item_cost / vector_cost, 1);
  const int64_t most = inner.size.is_open() ? affordable : vectors;
  schedule.vectors_per_item =
      chooser.Number("vectors_per_item", LegalValues::Range(1, most), std::min(affordable, most));
  return schedule;
}

LoopMethod ChooseForTranspose(mlir::Block& body, const Description& cpu, Chooser& chooser) {
  // With a side of a few elements, as the channels of a picture are, squares would be mostly empty.
  const LoopNest nest = LoopNest::Of(body);
  const ShortLoops loops = ShortLoopsOf(body, nest);
  const int lanes = std::min(NativeLanes(body, cpu), kMostInterleavedLanes);
  const int64_t row = LikelyLength(nest.runs.back().size);
  const bool is_narrow = row < kSquare ? loops.scattered == 0 && CanInterleave(body, nest, loops) &&
                                             InterleavingPays(body, nest, loops, lanes)
                                       : row >= lanes && loops.longest_step <= kSquare / 2;
  if (!ChooseMethod("squares", !is_narrow, chooser)) return ChooseForLoop(body, cpu, chooser);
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
