#include "backends/tpu/codegen/schedule.h"

#include <algorithm>

#include "backends/tpu/codegen/blocking.h"
#include "backends/tpu/isa.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::tpu {
namespace {

using graph::Join;
using graph::kNoDim;
using graph::Shape;
using graph::ShapeRef;

// A longer sum down columns gets a vector's rows, so that a block need not hold as many of them.
constexpr int64_t kShortColumn = 64;

// The choices that every grid has.

// The lanes go along one of the `candidates`, unless there are none. An axis that would fill less
// than a quarter of the lanes that the best one fills is not worth offering.
int64_t ChooseLaneAxis(ShapeRef candidates, ShapeRef sizes, Chooser& chooser) {
  const int64_t best = Spread::LaneAxis(candidates, sizes);
  Shape legal = {kNoDim};
  if (!candidates.empty()) {
    const int64_t filled = std::min<int64_t>(sizes[best], kLanes);
    legal = llvm::filter_to_vector<6>(candidates,
                                      [&](int64_t axis) { return 4 * sizes[axis] >= filled; });
  }
  return chooser.Number("lane_axis", LegalValues::OneOf(legal), best);
}

// `best` has its lanes already. The rows go along one of the `candidates`, or along no axis.
Spread ChooseRows(const Spread& best, ShapeRef candidates, const Chip& chip, Chooser& chooser) {
  Spread spread = best;
  spread.row_axis =
      chooser.Number("row_axis", LegalValues::OneOf(Join(kNoDim, candidates)), best.row_axis);
  spread.rows = chooser.Number(
      "vector_rows", LegalValues::Doublings(kSublanes, WidestLimits(chip).most_rows), best.rows);
  return spread;
}

// Any number of whole vectors that holds at least `least` elements, or else the whole axis.
LegalValues LegalBlocks(const Grid& grid, int64_t axis, int64_t least = 1) {
  return LegalValues::Range(grid.BlockFor(axis, least), grid.BlockFor(axis, INT64_MAX),
                            grid.spread.Unit(axis));
}

// The cores may share out any of the axes in `apart` that has several blocks.
void ChooseSplit(Grid& grid, ShapeRef apart, int64_t best, const Chip& chip, Chooser& chooser) {
  Shape legal = {kNoDim};
  for (int64_t axis : apart) {
    if (chip.cores() > 1 && grid.Blocks(axis) > 1) legal.push_back(axis);
  }
  const int64_t split = chooser.Number("split_axis", LegalValues::OneOf(legal), best);
  grid.Split(split == kNoDim ? ShapeRef() : ShapeRef(split), chip.cores());
}

// How the blocks of a kernel for the vector unit may be sized.
struct Growth {
  Shape axes;              // The best blocks grow along one of these after another.
  Shape apart;             // The axes that cores may share out.
  int64_t whole = kNoDim;  // An axis that must not be cut.
};

// `grid` comes with its smallest useful blocks. The best are those that make a step move StepBytes.
Proposal ChooseBlocks(Grid grid, const Growth& growth, const Chip& chip, const Limits& limits,
                      Chooser& chooser) {
  llvm::SmallVector<LegalValues> legal;
  for (size_t axis = 0; axis < grid.sizes.size(); ++axis) legal.push_back(LegalBlocks(grid, axis));
  if (growth.whole != kNoDim) {
    grid.blocks[growth.whole] = grid.BlockFor(growth.whole, INT64_MAX);
    legal[growth.whole] = LegalValues::OneOf(grid.blocks[growth.whole]);
  }

  constexpr int64_t kBytesPerElement = 2 * sizeof(float);  // One in and one out, as a first guess.
  int64_t elements = limits.scale * StepBytes(chip) / kBytesPerElement;
  if (!growth.apart.empty() && chip.cores() > 1) {
    int64_t all = 1;
    for (int64_t axis : grid.order) all *= grid.Blocks(axis) * grid.blocks[axis];
    elements = std::min(elements, all / chip.cores());
  }
  const bool has_grown = grid.Grow(growth.axes, elements);
  grid.blocks = chooser.Numbers("blocks", legal, grid.blocks);

  grid.Split(growth.apart, chip.cores());
  ChooseSplit(grid, growth.apart, grid.split, chip, chooser);
  return {.schedule = {.grid = std::move(grid)}, .could_shrink = has_grown};
}

// Each kind of kernel.

Spread ChooseLoopSpread(mlir::Block& body, const LoopNest& nest, const Chip& chip,
                        const Limits& limits, Chooser& chooser) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(body));
  const ShapeRef sizes = domain.getShape();
  const Shape order = graph::IterationOrder(domain);
  int64_t longest_sum = 0;
  for (graph::ReduceOp reduce : body.getOps<graph::ReduceOp>())
    longest_sum = std::max<int64_t>(longest_sum, ElementCost(reduce));

  Spread best{.lane_axis =
                  ChooseLaneAxis(nest.vectorized ? ShapeRef(order) : ShapeRef(), sizes, chooser)};
  Shape legal = order;
  if (longest_sum > 0) llvm::erase(legal, best.lane_axis);

  Shape promising = legal;
  if (nest.transposed_run && longest_sum == 0 && best.lane_axis == order.back()) {
    const int64_t across = nest.runs[*nest.transposed_run].dims.back();
    if (sizes[across] >= kSublanes) promising = {across};
  }
  if (!limits.has_room || (nest.vectorized && nest.accumulates && longest_sum > kShortColumn))
    promising.clear();
  best.ChooseRows(promising, sizes, kSublanes, limits.most_rows);
  if (best.row_axis == kNoDim) {
    // The rows are left to the reductions, so their number should suit the longest.
    Spread sums{.lane_axis = best.lane_axis == kNoDim ? 0 : kNoDim};
    sums.ChooseRows(0, longest_sum, kSublanes, limits.most_rows);
    best.rows = sums.rows;
  }
  return ChooseRows(best, legal, chip, chooser);
}

Proposal ChooseForLoops(mlir::Block& body, const Chip& chip, const Limits& limits,
                        Chooser& chooser) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(body));
  const LoopNest nest = LoopNest::Of(body);
  const Shape order = graph::IterationOrder(domain);
  Grid grid(domain.getShape(), order, ChooseLoopSpread(body, nest, chip, limits, chooser));
  if (limits.has_room) {
    // A reduction is computed once for all that use it, and DMA reads whole rows of lanes.
    for (const LoopRun& run :
         llvm::drop_begin(nest.runs, nest.parallel_runs.value_or(nest.runs.size()))) {
      for (int64_t dim : run.dims) grid.blocks[dim] = grid.BlockFor(dim, INT64_MAX);
    }
    if (nest.transposed_run) {
      const int64_t across = nest.runs[*nest.transposed_run].dims.back();
      grid.blocks[across] = std::max(grid.blocks[across], grid.BlockFor(across, kLanes));
    }
  }
  return ChooseBlocks(std::move(grid), {.axes = Shape(llvm::reverse(order)), .apart = order}, chip,
                      limits, chooser);
}

Proposal ChooseForScan(graph::ScanOp scan, const Chip& chip, const Limits& limits,
                       Chooser& chooser) {
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t along = scan.getDim();
  const Shape stored = graph::IterationOrder(type);
  const Shape others = LoopRun::Across(type, along).dims;
  Spread best{.lane_axis = ChooseLaneAxis(stored, type.getShape(), chooser)};
  if (limits.has_room) best.ChooseRows(others, type.getShape(), kSublanes, limits.most_rows);
  const Grid grid(type.getShape(), Join(others, along), ChooseRows(best, others, chip, chooser));
  return ChooseBlocks(grid, {.axes = Shape(llvm::reverse(stored)), .apart = others}, chip, limits,
                      chooser);
}

// Whether steps and vectors together walk these axes in row-major order. They do unless an axis is
// cut while one outside it has several vectors in a block.
bool WalksInOrder(const Grid& grid, ShapeRef axes) {
  bool outer_has_several = false;
  for (int64_t axis : axes) {
    if (outer_has_several && grid.Blocks(axis) > 1) return false;
    outer_has_several |= grid.blocks[axis] > grid.spread.Unit(axis);
  }
  return true;
}

// Cores and a vector's axes lie where no two updates can meet. The other axes are innermost.
Proposal ChooseForScatter(graph::ScatterOp scatter, const Chip& chip, const Limits& limits,
                          Chooser& chooser) {
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const ShapeRef sizes = type.getShape();
  const Shape stored = graph::IterationOrder(type);
  auto those = [&](auto predicate) { return llvm::filter_to_vector<6>(stored, predicate); };

  const int64_t lane_axis =
      Spread::LaneAxis(those([&](int64_t dim) { return KeepsApart(scatter, dim, dim); }), sizes);
  Spread best{.lane_axis = chooser.Number("lane_axis", LegalValues::OneOf(lane_axis), lane_axis)};
  const Shape beside = those([&](int64_t dim) {
    const Shape both = {dim, lane_axis};
    return lane_axis != kNoDim && KeepsApart(scatter, dim, both) &&
           KeepsApart(scatter, lane_axis, both);
  });
  if (limits.has_room) best.ChooseRows(beside, sizes, kSublanes, limits.most_rows);

  const Shape apart = those([&](int64_t dim) { return KeepsApart(scatter, dim, stored); });
  const Shape serial = those([&](int64_t dim) { return !llvm::is_contained(apart, dim); });
  const Shape order = Join(apart, serial);
  Proposal proposal =
      ChooseBlocks(Grid(sizes, order, ChooseRows(best, beside, chip, chooser)),
                   {.axes = Shape(llvm::reverse(order)), .apart = apart}, chip, limits, chooser);
  if (!WalksInOrder(proposal.schedule.grid, serial))
    chooser.Refuse("its blocks would change the order of the updates");
  return proposal;
}

Proposal ChooseForSort(graph::SortOp sort, const Chip& chip, const Limits& limits,
                       Chooser& chooser) {
  const int64_t dim = sort.getDim();
  const Shape others = LoopRun::Across(sort.getType(), dim).dims;
  const Shape order = Join(others, dim);
  const ShapeRef keys = graph::ShapeOf(sort.getKeys()[0]);
  Spread best{.lane_axis = ChooseLaneAxis(dim, keys, chooser)};
  best.ChooseRows(limits.has_room ? ShapeRef(order) : ShapeRef(dim), keys, kSublanes,
                  limits.most_rows);
  const Grid grid(graph::ShapeOf(sort), order, ChooseRows(best, order, chip, chooser));
  return ChooseBlocks(grid, {.axes = Shape(llvm::reverse(others)), .apart = others, .whole = dim},
                      chip, limits, chooser);
}

// Weights are pushed and rows are streamed in whole registers, so no block is thinner than those.
LegalValues LegalBlocksOfProduct(const BlockingProblem& problem, const Grid& grid, int64_t axis,
                                 const Chip& chip) {
  const Roles& roles = problem.roles;
  if (problem.MustDivide(axis)) return LegalValues::Divisors(problem.sizes[axis]);
  if (axis == roles.depth) return LegalBlocks(grid, axis, std::min(kSublanes, chip.array_rows()));
  return LegalBlocks(grid, axis, !roles.rows.empty() && axis == roles.rows.back() ? kSublanes : 1);
}

Proposal ChooseForContraction(mlir::Operation* op, const Settings& settings, const Limits& limits,
                              Chooser& chooser) {
  const Chip& chip = settings.chip;
  const BlockingProblem problem = BlockingProblem::Of(Contraction(op), settings);
  const Roles& roles = problem.roles;
  // The search takes long, and a chooser that only reads has no use for its result.
  const BlockingCandidate candidate =
      chooser.is_reading()
          ? BlockingCandidate{.blocking = {Grid(problem.sizes, {}, {.lane_axis = roles.column})}}
          : BestBlocking(problem, settings, limits);
  const Blocking& best = candidate.blocking;

  const bool columns_lead = chooser.Flag("columns_lead", /*is_free=*/!roles.rows.empty(),
                                         best.grid.order != problem.Order(false));
  Spread spread = best.grid.spread;
  spread.lane_axis = ChooseLaneAxis(roles.column, problem.sizes, chooser);
  spread = ChooseRows(spread, roles.rows.empty() ? roles.batch : roles.rows, chip, chooser);
  Blocking blocking{.grid = Grid(problem.sizes, problem.Order(columns_lead), spread)};

  Grid& grid = blocking.grid;
  llvm::SmallVector<LegalValues> legal;
  for (size_t axis = 0; axis < grid.sizes.size(); ++axis)
    legal.push_back(LegalBlocksOfProduct(problem, grid, axis, chip));
  grid.blocks = chooser.Numbers("blocks", legal, best.grid.blocks);
  ChooseSplit(grid, Join(roles.batch, roles.rows, roles.column), best.grid.split, chip, chooser);
  if (StepWorkOf(problem, blocking, chip).WouldDrift())
    chooser.Refuse("its blocks are so deep that the sum within a step would drift");

  const bool a_is_resident = chooser.Flag("a_is_resident", /*is_free=*/true, best.is_resident[0]);
  const bool b_is_resident = chooser.Flag("b_is_resident", /*is_free=*/true, best.is_resident[1]);
  return {.schedule = {.grid = std::move(grid), .is_resident = {a_is_resident, b_is_resident}},
          .could_shrink = candidate.could_shrink};
}

Proposal ChooseGrid(plan::KernelOp op, const Settings& settings, const Limits& limits,
                    Chooser& chooser) {
  const Chip& chip = settings.chip;
  if (auto scan = mlir::dyn_cast<graph::ScanOp>(op.getRoot()))
    return ChooseForScan(scan, chip, limits, chooser);
  if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(op.getRoot()))
    return ChooseForScatter(scatter, chip, limits, chooser);
  if (auto sort = mlir::dyn_cast<graph::SortOp>(op.getRoot()))
    return ChooseForSort(sort, chip, limits, chooser);
  if (mlir::Operation* product = ProductForArrays(op.getBlock()))
    return ChooseForContraction(product, settings, limits, chooser);
  return ChooseForLoops(op.getBlock(), chip, limits, chooser);
}

}  // namespace

Proposal ChooseSchedule(plan::KernelOp op, const Settings& settings, const Limits& limits,
                        Chooser& chooser) {
  Proposal proposal = ChooseGrid(op, settings, limits, chooser);
  Schedule& schedule = proposal.schedule;
  schedule.double_buffers =
      chooser.Flag("double_buffers", /*is_free=*/settings.double_buffers, settings.double_buffers);
  const int64_t vmem_bytes = VmemBytes(settings.chip);
  if (chooser.Flag("limits_windows", /*is_free=*/true, limits.window_bytes < INT64_MAX)) {
    schedule.window_bytes = chooser.Number("window_bytes", LegalValues::Range(0, vmem_bytes),
                                           std::min(limits.window_bytes, vmem_bytes));
  }
  return proposal;
}

Schedule ScheduleOf(plan::KernelOp op, const Settings& settings) {
  Chooser reader = Chooser::Reading(op.getScheduleAttr());
  return ChooseSchedule(op, settings, WidestLimits(settings.chip), reader).schedule;
}

// A group of registers keeps each ALU busy for two cycles.
Limits WidestLimits(const Chip& chip) {
  return {.most_rows = std::min<int>(2 * kSublanes * llvm::bit_ceil<uint64_t>(chip.vector_alus()),
                                     kMaxVectorRows)};
}

int64_t StepBytes(const Chip& chip) {
  constexpr double kLeast = 64 << 10;
  return std::min(std::max(3 * DmaLatency(chip) * DmaBytesPerCycle(chip), kLeast),
                  VmemBytes(chip) / 4.0);
}

mlir::Operation* ProductForArrays(mlir::Block& body) {
  for (mlir::Operation& op : body) {
    if (IsContraction(&op) && graph::IsFloat(op.getResult(0))) return &op;
  }
  return nullptr;
}

}  // namespace modelc::tpu
