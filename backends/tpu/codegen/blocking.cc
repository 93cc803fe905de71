#include "backends/tpu/codegen/blocking.h"

#include <cmath>
#include <numeric>

#include "compiler/combiners.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::tpu {
namespace {

using graph::Join;
using graph::kNoDim;
using graph::Shape;
using graph::ShapeRef;
using llvm::divideCeil;

// The part of VMEM that resident operands may take.
constexpr double kResidentShare = 0.75;

class Planner {
 public:
  Planner(Kernel& kernel, const Contraction& contraction, int passes,
          const Contraction::Points& points, PointRef axes)
      : kernel_(kernel),
        chip_(kernel.chip()),
        contraction_(contraction),
        passes_(passes),
        slots_(kernel.settings().double_buffers ? 2 : 1),
        operands_{Operand(contraction.a, points.a, axes), Operand(contraction.b, points.b, axes)},
        roles_(Roles::Of(contraction, operands_[0], operands_[1], chip_)) {
    const double count = graph::CountOf(contraction.result);
    llvm::SmallVector<mlir::Value> buffers(kernel.results());
    llvm::append_range(buffers, kernel.body().getArguments());
    for (mlir::Value value : buffers) {
      if (value == contraction.a || value == contraction.b) continue;
      epilogue_bytes_ += std::min(graph::CountOf(value) / count, 1.0) *
                         graph::ElementBytes(graph::ElementOf(value));
    }
    for (mlir::Operation& op : kernel.body()) {
      if (mlir::isa<graph::Elementwise>(op))
        epilogue_cycles_ += std::min(ElementCost(&op), 8.0) / chip_.vector_alus();
    }
  }

  Blocking Run() {
    Spread spread{.lane_axis = roles_.column};
    // A vector's rows along a batch axis mean that many tiles of weights in VMEM.
    const bool by_batch = roles_.rows.empty() && kernel_.limits().has_room;
    spread.ChooseRows(by_batch ? roles_.batch : roles_.rows, contraction_.sizes, kSublanes,
                      kernel_.limits().most_rows);
    const Shape depth = Join(roles_.outer_depth, roles_.depth);
    Shape splits = {kNoDim};
    if (chip_.cores() > 1) splits = Join(splits, roles_.batch, roles_.rows, roles_.column);
    for (const Shape& order : {Join(roles_.batch, roles_.rows, roles_.column, depth),
                               Join(roles_.batch, roles_.column, roles_.rows, depth)}) {
      for (int64_t split : splits)
        Search({roles_, Grid(contraction_.sizes, order, spread), passes_}, split);
    }
    return *best_;
  }

 private:
  // The sizes that a block may have along the axis, from the smallest up.
  Shape Choices(const Grid& grid, int64_t axis, int64_t cores) const {
    const int64_t size = grid.sizes[axis];
    const bool is_depth = llvm::is_contained(contraction_.depth, axis);
    const bool must_divide =
        is_depth && !(operands_[0].EndsWith(axis, size) && operands_[1].EndsWith(axis, size));
    int64_t unit = 1;
    if (axis == roles_.depth && !must_divide)
      unit = std::min(chip_.array_rows(), kernel_.limits().has_room ? kLanes : kSublanes);
    if (!roles_.rows.empty() && axis == roles_.rows.back()) unit = kSublanes;
    Shape choices;
    for (int64_t parts = cores; choices.empty() || choices.back() > grid.BlockFor(axis, unit);
         parts += cores * std::max<int64_t>(parts / cores / 4, 1)) {
      int64_t block = grid.BlockFor(axis, llvm::alignTo(divideCeil(size, parts), unit));
      while (must_divide && size % block != 0) --block;
      if (choices.empty() || block < choices.back()) choices.push_back(block);
    }
    return Shape(llvm::reverse(choices));
  }

  // Makes, again and again, the enlargement that leads to the shortest time.
  void Search(Blocking plan, int64_t split) {
    constexpr int kLongestMove = 4;  // Some sizes fill the arrays worse than smaller ones.
    Grid& grid = plan.grid;
    llvm::SmallVector<Shape> choices(grid.sizes.size());
    for (int64_t axis : grid.order) {
      choices[axis] = Choices(grid, axis, axis == split ? chip_.cores() : 1);
      grid.blocks[axis] = choices[axis][0];
    }
    auto resize = [&](int64_t axis, int64_t block) {
      grid.blocks[axis] = block;
      grid.Split(split == kNoDim ? ShapeRef() : split, chip_.cores());
    };
    resize(roles_.column, grid.blocks[roles_.column]);
    ChooseResidents(plan);
    while (true) {
      Consider(plan);
      std::tuple<double, int64_t, int64_t> move{INFINITY, kNoDim, 0};
      for (int64_t axis : grid.order) {
        const int64_t before = grid.blocks[axis];
        const ShapeRef larger =
            ShapeRef(choices[axis]).drop_while([&](int64_t block) { return block <= before; });
        for (int64_t block : larger.take_front(kLongestMove)) {
          resize(axis, block);
          const auto [cycles, bytes] = Estimate(plan);
          const bool drifts =
              plan.SumsInParts(chip_) && plan.Additions(chip_, /*in_all=*/false) > kSumBlock;
          if (bytes <= Room() && !drifts) move = std::min(move, {cycles, axis, block});
        }
        resize(axis, before);
      }
      if (std::get<1>(move) == kNoDim) return;
      resize(std::get<1>(move), std::get<2>(move));
      plan.has_grown = true;
    }
  }

  double Room() const { return kernel_.limits().scale * VmemBytes(chip_); }

  void Consider(const Blocking& plan) {
    const auto [cycles, bytes] = Estimate(plan);
    const std::pair<double, double> rank = {std::max(bytes, Room()), cycles};
    if (!best_ || rank < best_rank_) best_ = plan, best_rank_ = rank;
  }

  // What a core sees of each axis: in one step, or in all.
  static Shape CountsOf(const Blocking& plan, bool in_all) {
    Shape counts;
    for (size_t axis = 0; axis < plan.grid.sizes.size(); ++axis) {
      counts.push_back(plan.Count(axis) +
                       (in_all ? (plan.grid.Steps(axis) - 1) * plan.grid.blocks[axis] : 0));
    }
    return counts;
  }

  void ChooseResidents(Blocking& plan) const {
    const Shape counts = CountsOf(plan, /*in_all=*/true);
    const double bytes[] = {operands_[0].Bytes(counts).first, operands_[1].Bytes(counts).first};
    double room = kResidentShare * Room();
    const int larger = bytes[1] >= bytes[0];
    for (int side : {larger, 1 - larger}) {
      plan.is_resident[side] = bytes[side] <= room;
      if (plan.is_resident[side]) room -= bytes[side], plan.has_grown = true;
    }
  }

  // The cycles that the arrays take for a step, and those of issuing it.
  std::pair<double, double> StepCycles(const Blocking& plan) const {
    constexpr double kIssueCycles = 12;
    const int64_t chunked = plan.ChunkedAxis(), chunk = plan.RowChunk(chip_);
    double rows = roles_.rows.empty() ? kSublanes : 1;
    for (int64_t axis : roles_.rows) {
      const int64_t count = axis == chunked ? chunk : plan.Count(axis);
      rows *= axis == roles_.rows.back() ? llvm::alignTo(count, kSublanes) : count;
    }
    const int64_t push =
        std::min(plan.Count(roles_.depth), chip_.array_rows()) / chip_.weight_rows_per_cycle();
    const double streams = 1.0 * passes_ * plan.Tiles(chip_) *
                           (chunked == kNoDim ? 1 : divideCeil(plan.Count(chunked), chunk));
    return {
        std::max<double>(rows, push) * std::max<double>(streams / chip_.matrix_units(), passes_),
        streams * kIssueCycles};
  }

  // Cycles, and bytes of VMEM.
  std::pair<double, double> Estimate(const Blocking& plan) const {
    constexpr double kStepOverhead = 100;
    const Grid& grid = plan.grid;
    const double steps = grid.Steps(), rate = DmaBytesPerCycle(chip_);
    const double blocks = steps / grid.Period([&](int64_t axis) {
      return !llvm::is_contained(contraction_.depth, axis);
    });
    double sums = llvm::alignTo(grid.blocks[roles_.column], kLanes);
    for (int64_t axis : Join(roles_.batch, roles_.rows)) sums *= grid.blocks[axis];
    const double epilogue = sums / (kSublanes * kLanes) * epilogue_cycles_,
                 output = sums * epilogue_bytes_ / rate;

    double bytes = sums * (sizeof(float) + epilogue_bytes_) * (blocks > 1 ? slots_ : 1);
    // The totals and their excesses, and a second slot for the parts.
    if (plan.SumsInParts(chip_)) bytes += sums * sizeof(float) * (blocks > 1 ? 2 : 1 + slots_);
    double before = 0, dma = output * (blocks - 1) / steps;
    bool streams = false;
    for (auto [operand, is_resident] : llvm::zip(operands_, plan.is_resident)) {
      const auto [held, moved] = operand.Bytes(CountsOf(plan, is_resident));
      const double fetches =
          is_resident ? 1 : steps / grid.Period([&](int64_t axis) { return operand.Uses(axis); });
      bytes += held * (fetches > 1 ? slots_ : 1);
      streams |= fetches > 1;
      before += moved / rate;
      dma += moved / rate * (fetches - 1) / steps;
    }
    const auto [compute, issue] = StepCycles(plan);
    const double core = kStepOverhead + issue + epilogue * (blocks - 1) / steps;
    const double round_trip =
        compute + chip_.array_rows() + chip_.array_columns() + DmaLatency(chip_) + dma;
    // A slot is refilled only once the next step's data is there, and its work is queued.
    const double refill = streams ? issue + DmaLatency(chip_) + dma : dma;
    const double step =
        slots_ == 1 ? round_trip + core : std::max({compute, refill, core, round_trip / 2});
    const double last = std::max(compute, issue) + epilogue + output;
    return {before + std::max(step * (steps - 1), dma * steps) + last, bytes};
  }

  Kernel& kernel_;
  const Chip& chip_;
  const Contraction& contraction_;
  int passes_, slots_;
  std::array<Operand, 2> operands_;
  Roles roles_;
  double epilogue_bytes_ = 0;   // For each element.
  double epilogue_cycles_ = 2;  // For each register.
  std::optional<Blocking> best_;
  std::pair<double, double> best_rank_;
};

}  // namespace

Blocking Blocking::Of(Kernel& kernel, const Contraction& contraction, int passes) {
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  return Planner(kernel, contraction, passes, points, axes).Run();
}

int64_t Blocking::Tiles(const Chip& chip) const {
  int64_t tiles = divideCeil(Count(roles.depth), chip.array_rows()) *
                  divideCeil(Count(roles.column), chip.array_columns());
  for (int64_t axis : Join(roles.batch, roles.outer_depth)) tiles *= Count(axis);
  return tiles;
}

int64_t Blocking::Additions(const Chip& chip, bool in_all) const {
  auto count = [&](int64_t axis) { return in_all ? grid.sizes[axis] : Count(axis); };
  int64_t additions = passes * divideCeil(count(roles.depth), chip.array_rows());
  for (int64_t axis : roles.outer_depth) additions *= count(axis);
  return additions;
}

bool Blocking::SumsInParts(const Chip& chip) const {
  return Additions(chip, /*in_all=*/true) > kLongestWholeSum;
}

int64_t Blocking::ChunkedAxis() const {
  const auto* found = llvm::find_if(roles.rows, [&](int64_t axis) { return Count(axis) > 1; });
  return found == roles.rows.end() ? kNoDim : *found;
}

int64_t Blocking::RowChunk(const Chip& chip) const {
  constexpr int64_t kPlenty = 8;  // Tiles for each unit, so that one more hardly matters.
  const int64_t axis = ChunkedAxis(), tiles = Tiles(chip), units = chip.matrix_units();
  if (axis == kNoDim) return 1;
  int64_t rows = 1;
  for (int64_t each : roles.rows) rows *= Count(each);
  // A chunk should last as long as pushing its weights does.
  const int64_t most =
      std::max<int64_t>(rows * chip.weight_rows_per_cycle() / chip.array_rows(), 1);
  const int64_t chunks =
      tiles >= kPlenty * units ? 1 : std::min(units / std::gcd(tiles, units), most);
  return std::min<int64_t>(
      llvm::alignTo(divideCeil(Count(axis), chunks), axis == roles.rows.back() ? kSublanes : 1),
      Count(axis));
}

}  // namespace modelc::tpu
