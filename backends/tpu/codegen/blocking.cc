#include "backends/tpu/codegen/blocking.h"

#include <numeric>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "backends/tpu/codegen/bf16_passes.h"
#include "compiler/combiners.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/assertion.h"

namespace modelc::tpu {
namespace {

using graph::Join;
using graph::kNoDim;
using graph::Shape;
using graph::ShapeRef;
using llvm::divideCeil;

// The share of VMEM that resident operands may take together. The rest is for the sums and for what
// moves. It was read off the times of real v6e chips: see docs/targets.md.
constexpr double kResidentShare = 0.75;

// With this many weight tiles for each matrix unit, it hardly matters that some units get one more
// than others, so the rows are not cut into chunks.
constexpr int64_t kPlentyOfTiles = 8;

// How many of the next larger sizes the search tries along an axis. One would be too few, since
// some sizes fill the arrays worse than smaller ones do.
constexpr int kSizesAhead = 4;

// The cycles that the model allows a core for queueing one stream of rows, with its push and its
// pop, and for the loop, the DMA and the waits of one step. They count against small blocks.
constexpr double kIssueCycles = 12, kStepOverheadCycles = 100;

// The cycles that the model allows for each register of an epilogue that computes nothing, and the
// most simple operations that it counts for any one op.
constexpr double kEmptyEpilogueCycles = 2, kMostOpCost = 8;

bool IsDepth(const BlockingProblem& problem, int64_t axis) {
  return llvm::is_contained(problem.depth_axes, axis);
}

// The work of a step.

int64_t WeightTiles(const Roles& roles, const Blocking& blocking, const Chip& chip) {
  int64_t tiles = divideCeil(blocking.Count(roles.depth), chip.array_rows()) *
                  divideCeil(blocking.Count(roles.column), chip.array_columns());
  for (int64_t axis : Join(roles.batch, roles.outer_depth)) tiles *= blocking.Count(axis);
  return tiles;
}

// How many times the arrays add to each sum in a box of these counts: once for each pass of each
// weight tile along the depth.
int64_t Additions(const BlockingProblem& problem, ShapeRef counts, const Chip& chip) {
  int64_t additions = problem.passes * divideCeil(counts[problem.roles.depth], chip.array_rows());
  for (int64_t axis : problem.roles.outer_depth) additions *= counts[axis];
  return additions;
}

// With 6 weight tiles and 4 units, 2 chunks make 12 streams, which is 3 for each unit.
int64_t RowChunk(const Roles& roles, const Blocking& blocking, int64_t axis, int64_t weight_tiles,
                 const Chip& chip) {
  const int64_t units = chip.matrix_units();
  int64_t chunks = 1;
  if (weight_tiles < kPlentyOfTiles * units) {
    int64_t rows = 1;
    for (int64_t row_axis : roles.rows) rows *= blocking.Count(row_axis);
    // Each chunk has its weights pushed again, so it should stream for as long as that takes.
    const int64_t most_chunks =
        std::max<int64_t>(rows * chip.weight_rows_per_cycle() / chip.array_rows(), 1);
    chunks = std::min(units / std::gcd(weight_tiles, units), most_chunks);
  }
  // The last axis of the rows streams in whole registers.
  const int64_t unit = axis == roles.rows.back() ? kSublanes : 1;
  return std::min<int64_t>(llvm::alignTo(divideCeil(blocking.Count(axis), chunks), unit),
                           blocking.Count(axis));
}

// The elements along each axis that a core sees in one step.
Shape CountsOfStep(const Blocking& blocking) {
  Shape counts;
  for (size_t axis = 0; axis < blocking.grid.sizes.size(); ++axis)
    counts.push_back(blocking.Count(axis));
  return counts;
}

// The same over all of its steps, with what the last block has beyond the end of the axis.
Shape CountsOfCore(const Blocking& blocking) {
  Shape counts = CountsOfStep(blocking);
  for (size_t axis = 0; axis < counts.size(); ++axis)
    counts[axis] += (blocking.grid.Steps(axis) - 1) * blocking.grid.blocks[axis];
  return counts;
}

// The model of the pipeline.

struct StepCycles {
  double compute;  // For the matrix units to do the step's work.
  double issue;    // For the core to queue it.
};

StepCycles EstimateStep(const BlockingProblem& problem, const Blocking& blocking,
                        const StepWork& work, const Chip& chip) {
  const Roles& roles = problem.roles;
  // A stream takes a cycle for each row, in whole registers, or as long as the push of its weights.
  double rows = roles.rows.empty() ? kSublanes : 1;
  for (int64_t axis : roles.rows) {
    const int64_t count = axis == work.chunked_axis ? work.row_chunk : blocking.Count(axis);
    rows *= axis == roles.rows.back() ? llvm::alignTo(count, kSublanes) : count;
  }
  const int64_t push_cycles =
      std::min(blocking.Count(roles.depth), chip.array_rows()) / chip.weight_rows_per_cycle();
  const double stream_cycles = std::max<double>(rows, push_cycles);

  const int64_t chunks = work.chunked_axis == kNoDim
                             ? 1
                             : divideCeil(blocking.Count(work.chunked_axis), work.row_chunk);
  const double streams = 1.0 * problem.passes * work.weight_tiles * chunks;
  // All the passes of a tile go to the same unit.
  const double streams_per_unit = std::max<double>(streams / chip.matrix_units(), problem.passes);
  return {.compute = stream_cycles * streams_per_unit, .issue = streams * kIssueCycles};
}

// The search.

// The bytes of VMEM that this attempt at the kernel may plan for.
double Room(const Chip& chip, const Limits& limits) { return limits.scale * VmemBytes(chip); }

// How the epilogue's vectors lie in a block of the result.
Spread BestSpread(const BlockingProblem& problem, const Limits& limits) {
  const Roles& roles = problem.roles;
  Spread spread{.lane_axis = roles.column};
  // If a vector's rows lie along a batch axis, a block needs the weights of that many batches in
  // VMEM. So they do only if there are no other rows, and room is not short.
  const bool by_batch = roles.rows.empty() && limits.has_room;
  spread.ChooseRows(by_batch ? roles.batch : roles.rows, problem.sizes, kSublanes,
                    limits.most_rows);
  return spread;
}

// The sizes that a block may have along the axis, from the smallest up. They come from cutting the
// axis into 1, 2, ... 8, 10, 12, 15, 18, ... blocks for each of `cores`: a quarter more each time.
Shape BlockSizes(const BlockingProblem& problem, const Grid& grid, int64_t axis, int64_t cores,
                 const Chip& chip, const Limits& limits) {
  const Roles& roles = problem.roles;
  const int64_t size = grid.sizes[axis];
  const bool must_divide = problem.MustDivide(axis);
  int64_t unit = 1;
  if (axis == roles.depth && !must_divide)
    unit = std::min(chip.array_rows(), limits.has_room ? kLanes : kSublanes);
  if (!roles.rows.empty() && axis == roles.rows.back()) unit = kSublanes;

  const int64_t smallest = grid.BlockFor(axis, unit);
  Shape descending;
  int64_t blocks_per_core = 1;
  do {
    const int64_t count = llvm::alignTo(divideCeil(size, blocks_per_core * cores), unit);
    int64_t block = grid.BlockFor(axis, count);
    while (must_divide && size % block != 0) --block;
    if (descending.empty() || block < descending.back()) descending.push_back(block);
    blocks_per_core += std::max<int64_t>(blocks_per_core / 4, 1);
  } while (descending.back() > smallest);
  return Shape(llvm::reverse(descending));
}

// Shares the blocks along `split_axis` between the cores. With kNoDim, one core takes them all.
// How many cores get any depends on the size of the blocks, so this follows every change to those.
void SplitBetweenCores(Grid& grid, int64_t split_axis, const Chip& chip) {
  grid.Split(split_axis == kNoDim ? ShapeRef() : ShapeRef(split_axis), chip.cores());
}

// The larger operand has the first claim on the room, and `b` has it in a tie.
std::array<bool, 2> ChooseResidents(const BlockingProblem& problem, const Blocking& blocking,
                                    double room) {
  const Shape counts = CountsOfCore(blocking);
  const double bytes[] = {problem.operands[0].Bytes(counts).held,
                          problem.operands[1].Bytes(counts).held};
  const int larger = bytes[1] >= bytes[0] ? 1 : 0;
  double left = kResidentShare * room;
  std::array<bool, 2> is_resident = {};
  for (int side : {larger, 1 - larger}) {
    is_resident[side] = bytes[side] <= left;
    if (is_resident[side]) left -= bytes[side];
  }
  return is_resident;
}

// A larger block along one axis, and the time that the contraction would then take.
struct Enlargement {
  // A tie goes to the lower axis, and then to the smaller block.
  bool IsBetterThan(const Enlargement& other) const {
    return std::tie(cycles, axis, block) < std::tie(other.cycles, other.axis, other.block);
  }

  double cycles;
  int64_t axis, block;
};

// The best of those that fit, even if it is slower than `blocking` is. `sizes` is by axis.
std::optional<Enlargement> BestEnlargement(const BlockingProblem& problem, Blocking blocking,
                                           llvm::ArrayRef<Shape> sizes, int64_t split_axis,
                                           const Settings& settings, const Limits& limits) {
  Grid& grid = blocking.grid;
  std::optional<Enlargement> best;
  for (int64_t axis : grid.order) {
    const int64_t current = grid.blocks[axis];
    const ShapeRef larger =
        ShapeRef(sizes[axis]).drop_while([&](int64_t block) { return block <= current; });
    for (int64_t block : larger.take_front(kSizesAhead)) {
      grid.blocks[axis] = block;
      SplitBetweenCores(grid, split_axis, settings.chip);
      if (StepWorkOf(problem, blocking, settings.chip).WouldDrift()) continue;
      const BlockingCost cost = EstimateCost(problem, blocking, settings);
      if (cost.vmem_bytes > Room(settings.chip, limits)) continue;
      const Enlargement enlargement{cost.cycles, axis, block};
      if (!best || enlargement.IsBetterThan(*best)) best = enlargement;
    }
    grid.blocks[axis] = current;
  }
  return best;
}

// Starts from the smallest blocks, and makes the best enlargement again and again until none fits.
// Appends every blocking on the way to `candidates`.
void GrowBlocks(const BlockingProblem& problem, const Grid& start, int64_t split_axis,
                const Settings& settings, const Limits& limits,
                std::vector<BlockingCandidate>& candidates) {
  const Chip& chip = settings.chip;
  Blocking blocking{.grid = start};
  Grid& grid = blocking.grid;
  llvm::SmallVector<Shape> sizes(grid.sizes.size());
  for (int64_t axis : grid.order) {
    const int64_t cores = axis == split_axis ? chip.cores() : 1;
    sizes[axis] = BlockSizes(problem, grid, axis, cores, chip, limits);
    grid.blocks[axis] = sizes[axis].front();
  }
  SplitBetweenCores(grid, split_axis, chip);
  blocking.is_resident = ChooseResidents(problem, blocking, Room(chip, limits));

  bool could_shrink = blocking.is_resident[0] || blocking.is_resident[1];
  while (true) {
    candidates.push_back({blocking, EstimateCost(problem, blocking, settings), could_shrink});
    const std::optional<Enlargement> next =
        BestEnlargement(problem, blocking, sizes, split_axis, settings, limits);
    if (!next) return;
    MODELC_ASSERT(next->block > grid.blocks[next->axis] && "blocks only grow, so the search ends");
    grid.blocks[next->axis] = next->block;
    SplitBetweenCores(grid, split_axis, chip);
    could_shrink = true;
  }
}

// There is one search for each order of the rows and the columns, and each way to use the cores.
std::vector<BlockingCandidate> CandidateBlockings(const BlockingProblem& problem,
                                                  const Settings& settings, const Limits& limits) {
  const Roles& roles = problem.roles;
  const Spread spread = BestSpread(problem, limits);
  Shape split_axes = {kNoDim};
  if (settings.chip.cores() > 1)
    split_axes = Join(split_axes, roles.batch, roles.rows, roles.column);

  std::vector<BlockingCandidate> candidates;
  for (bool columns_lead : {false, true}) {
    const Grid start(problem.sizes, problem.Order(columns_lead), spread);
    for (int64_t split_axis : split_axes)
      GrowBlocks(problem, start, split_axis, settings, limits, candidates);
  }
  return candidates;
}

}  // namespace

BlockingProblem BlockingProblem::Of(const Contraction& contraction, const Settings& settings) {
  mlir::Operation* product = contraction.result.getDefiningOp();
  mlir::Block& body = *product->getBlock();
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Operand a(contraction.a, points.a, axes);
  const Operand b(contraction.b, points.b, axes);

  // A buffer that is smaller than the result, such as a bias, counts in proportion.
  const double elements = graph::CountOf(contraction.result);
  llvm::SmallVector<mlir::Value> buffers(body.back().getOperands());
  llvm::append_range(buffers, body.getArguments());
  double epilogue_bytes = 0;
  for (mlir::Value buffer : buffers) {
    if (buffer == contraction.a || buffer == contraction.b) continue;
    epilogue_bytes += std::min(graph::CountOf(buffer) / elements, 1.0) *
                      graph::ElementBytes(graph::ElementOf(buffer));
  }
  double epilogue_cycles = kEmptyEpilogueCycles;
  for (mlir::Operation& op : body) {
    if (mlir::isa<graph::Elementwise>(op))
      epilogue_cycles += std::min(ElementCost(&op), kMostOpCost) / settings.chip.vector_alus();
  }
  return {.sizes = graph::Shape(SizesRef(contraction.sizes).fixed()),
          .depth_axes = contraction.depth,
          .operands = {a, b},
          .roles = Roles::Of(contraction, a, b, settings.chip),
          .passes = static_cast<int>(PassesFor(product, settings).size()),
          .epilogue_bytes = epilogue_bytes,
          .epilogue_cycles = epilogue_cycles};
}

Shape BlockingProblem::Order(bool columns_lead) const {
  const Shape results =
      columns_lead ? Join(roles.column, roles.rows) : Join(roles.rows, roles.column);
  return Join(roles.batch, results, roles.outer_depth, roles.depth);
}

// A last block that reaches past the end of the depth adds to the sums whatever it finds there.
// That is harmless only if DMA brings zeros for both operands.
bool BlockingProblem::MustDivide(int64_t axis) const {
  return IsDepth(*this, axis) &&
         !(operands[0].EndsWith(axis, sizes[axis]) && operands[1].EndsWith(axis, sizes[axis]));
}

bool StepWork::WouldDrift() const { return sums_in_parts && additions > kSumBlock; }

StepWork StepWorkOf(const BlockingProblem& problem, const Blocking& blocking, const Chip& chip) {
  MODELC_ASSERT(!llvm::is_contained(problem.depth_axes, blocking.grid.split) &&
                "each sum is taken by one core");
  const Roles& roles = problem.roles;
  StepWork work{.weight_tiles = WeightTiles(roles, blocking, chip),
                .chunked_axis = kNoDim,
                .row_chunk = 1,
                .additions = Additions(problem, CountsOfStep(blocking), chip),
                .sums_in_parts = Additions(problem, problem.sizes, chip) > kLongestWholeSum};
  const auto* axis =
      llvm::find_if(roles.rows, [&](int64_t row_axis) { return blocking.Count(row_axis) > 1; });
  if (axis != roles.rows.end()) {
    work.chunked_axis = *axis;
    work.row_chunk = RowChunk(roles, blocking, *axis, work.weight_tiles, chip);
  }
  return work;
}

// DMA, the matrix units and the core work at the same time, so a step takes as long as the slowest
// of them. Nothing overlaps with the first fetch, or with the last step and its epilogue.
BlockingCost EstimateCost(const BlockingProblem& problem, const Blocking& blocking,
                          const Settings& settings) {
  const Chip& chip = settings.chip;
  const Grid& grid = blocking.grid;
  const Roles& roles = problem.roles;
  const StepWork work = StepWorkOf(problem, blocking, chip);
  // How many copies VMEM holds of a block that changes between steps.
  const int slots = settings.double_buffers ? 2 : 1;
  const double steps = grid.Steps();
  const double bytes_per_cycle = DmaBytesPerCycle(chip);

  // The results. A block of them takes all the steps along the depth.
  const double result_blocks =
      steps / grid.Period([&](int64_t axis) { return !IsDepth(problem, axis); });
  double sums = llvm::alignTo(grid.blocks[roles.column], kLanes);
  for (int64_t axis : Join(roles.batch, roles.rows)) sums *= grid.blocks[axis];
  const double epilogue_cycles = sums / (kSublanes * kLanes) * problem.epilogue_cycles;
  const double output_cycles = sums * problem.epilogue_bytes / bytes_per_cycle;
  double vmem_bytes =
      sums * (sizeof(float) + problem.epilogue_bytes) * (result_blocks > 1 ? slots : 1);
  // A sum in parts also needs its totals, their rounding errors, and a second slot for the parts if
  // it has none yet.
  if (work.sums_in_parts) vmem_bytes += sums * sizeof(float) * (result_blocks > 1 ? 2 : 1 + slots);

  // The operands. All DMA but the first fetches and the last output is averaged over the steps.
  double first_fetch_cycles = 0;
  double dma_cycles = output_cycles * (result_blocks - 1) / steps;
  bool fetches_again = false;
  for (int side : {0, 1}) {
    const Operand& operand = problem.operands[side];
    const bool is_resident = blocking.is_resident[side];
    const Operand::BoxBytes bytes =
        operand.Bytes(is_resident ? CountsOfCore(blocking) : CountsOfStep(blocking));
    const double fetches =
        is_resident ? 1 : steps / grid.Period([&](int64_t axis) { return operand.Uses(axis); });
    vmem_bytes += bytes.held * (fetches > 1 ? slots : 1);
    fetches_again |= fetches > 1;
    first_fetch_cycles += bytes.moved / bytes_per_cycle;
    dma_cycles += bytes.moved / bytes_per_cycle * (fetches - 1) / steps;
  }

  const auto [compute_cycles, issue_cycles] = EstimateStep(problem, blocking, work, chip);
  const double core_cycles =
      kStepOverheadCycles + issue_cycles + epilogue_cycles * (result_blocks - 1) / steps;
  // How long a step holds a slot: from the start of its DMA until its last row leaves the array.
  const double round_trip =
      compute_cycles + chip.array_rows() + chip.array_columns() + DmaLatency(chip) + dma_cycles;
  // A slot is refilled only once the next step's data is there, and its work is queued.
  const double refill_cycles =
      fetches_again ? issue_cycles + DmaLatency(chip) + dma_cycles : dma_cycles;
  const double step_cycles =
      slots == 1 ? round_trip + core_cycles
                 : std::max({compute_cycles, refill_cycles, core_cycles, round_trip / 2});
  const double last_cycles =
      std::max(compute_cycles, issue_cycles) + epilogue_cycles + output_cycles;
  const double middle_cycles = std::max(step_cycles * (steps - 1), dma_cycles * steps);
  return {.cycles = first_fetch_cycles + middle_cycles + last_cycles, .vmem_bytes = vmem_bytes};
}

BlockingCandidate BestBlocking(const BlockingProblem& problem, const Settings& settings,
                               const Limits& limits) {
  const std::vector<BlockingCandidate> candidates = CandidateBlockings(problem, settings, limits);
  MODELC_ASSERT(!candidates.empty() && "the smallest blocks are always a candidate");
  // All that fit are equal in the first place, so their cycles decide. The first wins a tie.
  const double room = Room(settings.chip, limits);
  auto rank = [&](const BlockingCandidate& candidate) {
    return std::pair(std::max(candidate.cost.vmem_bytes, room), candidate.cost.cycles);
  };
  return *llvm::min_element(
      candidates,
      [&](const BlockingCandidate& a, const BlockingCandidate& b) { return rank(a) < rank(b); });
}

}  // namespace modelc::tpu
