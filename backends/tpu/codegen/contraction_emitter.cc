// Emits a contraction, cut up as blocking.h describes, with the rest of its fusion as an epilogue.
//
// A step queues its tiles on the matrix units, in turn, and their sums are added up in VMEM. Only
// then is the step before it waited for, and finished, so the arrays never stand still:
//
//   DMA       | in 0 | in 1 |        | in 2 | out 0 |
//   arrays           | step 0        | step 1        | step 2
//   vectors                          | epilogue 0 |
//
// A very long sum is taken in parts of some steps each. The arrays start each part afresh, and the
// vector unit adds it to a compensated total.

#include "backends/tpu/codegen/bf16_passes.h"
#include "backends/tpu/codegen/blocking.h"
#include "backends/tpu/codegen/elements.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"

namespace modelc::tpu {
namespace {

using graph::Join;
using graph::kNoDim;
using graph::Shape;

// A block of an operand or of the sums, in VMEM.
struct Matrix {
  Buffer memory;
  Shape strides;  // By axis.
};

// The grid of the results, which has one step for each run of steps along the depth.
Grid WithoutDepth(Grid grid, const Contraction& contraction) {
  llvm::erase_if(grid.order,
                 [&](int64_t axis) { return llvm::is_contained(contraction.depth, axis); });
  for (int64_t axis : contraction.depth) grid.sizes[axis] = grid.blocks[axis] = 1;
  return grid;
}

class ContractionEmitter {
 public:
  ContractionEmitter(Kernel& kernel, mlir::Operation* op)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        chip_(kernel.chip()),
        contraction_(op),
        passes_(PassesFor(op, kernel.settings())),
        problem_(BlockingProblem::Of(contraction_, kernel.settings())),
        blocking_{kernel.schedule().grid, kernel.schedule().is_resident},
        work_(StepWorkOf(problem_, blocking_, chip_)),
        roles_(problem_.roles),
        operands_(kernel, blocking_.grid),
        results_(kernel, WithoutDepth(blocking_.grid, contraction_)),
        depth_steps_(blocking_.grid.Steps() / results_.grid().Steps()),
        part_steps_(work_.sums_in_parts ? std::max<int64_t>(kSumBlock / work_.additions, 1)
                                        : depth_steps_),
        parts_(llvm::divideCeil(depth_steps_, part_steps_)) {}

  void Emit() {
    MODELC_ASSERT(blocking_.grid.Steps() % results_.grid().Steps() == 0 &&
                  "each block of results takes the same number of steps");
    // Each trip of the loop queues one step, and finishes the one that is `lag` steps before it.
    // Even and odd steps have a semaphore each, so that one can be waited for while the next runs.
    const int64_t steps = blocking_.grid.Steps(),
                  lag = kernel_.schedule().double_buffers && steps > 1;
    const int64_t semaphore = builder_.NewSemaphores(2);
    AllocateSums(lag && results_.grid().Steps() * parts_ > 1 ? 2 : 1);
    indices_.For(steps + lag, [&](const Index& counter) {
      const Val step = indices_.Emit(counter), done = step - lag;
      builder_.When(step < steps, [&] { Multiply(step, step % 2 + semaphore); });
      builder_.When(done >= 0, [&] {
        builder_.Wait(done % 2 + semaphore);
        operands_.Leave(done);
        const Val ends_block = Equal((done + 1) % depth_steps_, 0);
        if (parts_ > 1) {
          const Val ends_part = ends_block | Equal((done % depth_steps_ + 1) % part_steps_, 0);
          builder_.When(ends_part, [&] { AddPart(done); });
        }
        builder_.When(ends_block, [&] { EmitEpilogue(done); });
      });
    });
    results_.Finish();

    Usage& usage = kernel_.usage();
    usage.streamed_bytes = 0;
    usage.useful_products = 1.0 * passes_.size() * graph::CountOf(contraction_.result) *
                            contraction_.Count(contraction_.depth).fixed();
  }

 private:
  // One weight tile, with the rows that stream through it: where it is in `a`, `b` and the sums,
  // and how large. `rows` counts along the chunked axis only.
  struct Tile {
    std::array<Val, 3> offsets;
    Val has_begun;  // Not 0 if the sums hold something already, and must be added to.
    Val rows, depth, columns;
  };
  enum : uint8_t { kA, kB, kSums };

  // With two slots, the arrays fill one while the vector unit reads the other.
  void AllocateSums(int64_t slots) {
    const Grid& grid = results_.grid();
    Matrix& sums = matrices_[kSums];
    sums.strides.resize(grid.sizes.size());
    for (int64_t axis : llvm::reverse(sum_axes_)) {
      sums.strides[axis] = sums_size_;
      sums_size_ *= llvm::alignTo(grid.blocks[axis], axis == roles_.column ? kLanes : 1);
    }
    sum_slots_ = slots;
    sums.memory = builder_.Allocate(DType::kF32, sums_size_ * slots);
    if (parts_ > 1) {
      totals_ = builder_.Allocate(DType::kF32, sums_size_);
      excesses_ = builder_.Allocate(DType::kF32, sums_size_);
    }
  }

  // Which slot of the sums the arrays add to in this step.
  Val SlotOf(Val step) const {
    const Val block = step / depth_steps_;
    return (parts_ > 1 ? block * parts_ + step % depth_steps_ / part_steps_ : block) % sum_slots_;
  }

  // Where the sums at `point` lie in a slot, given the origin of their block.
  Index SumOffset(PointRef point, PointRef origin) const {
    Index offset;
    for (int64_t axis : sum_axes_)
      offset = offset + (point[axis] - origin[axis]) * matrices_[kSums].strides[axis];
    return offset;
  }

  // Queues all the tiles of a step. They signal `semaphore`.
  void Multiply(Val step, Val semaphore) {
    const Point origin = operands_.Enter(step);
    // A variable for each axis ranges over the block. No loop is emitted for these: they tell the
    // pipeline how large the windows are, and their factors in an offset are the strides.
    Point within, axes;
    for (auto [axis, first] : llvm::enumerate(origin)) {
      axes.push_back(first + within.emplace_back(indices_.space().Variable(blocking_.Count(axis))));
    }
    const Contraction::Points points = contraction_.At(axes);
    const Val one = step.Like(1);
    Tile tile;
    tile.has_begun = parts_ > 1 ? step % depth_steps_ % part_steps_ : step % depth_steps_;
    tile.rows = tile.depth = tile.columns = one;
    tile.offsets[kSums] = SlotOf(step) * sums_size_;
    for (int side : {kB, kA}) {
      const auto tensor =
          mlir::cast<mlir::BlockArgument>(side == kA ? contraction_.a : contraction_.b);
      const Place place = *operands_.Locate(
          blocking_.is_resident[side] ? Pipeline::Use::kResident : Pipeline::Use::kRead,
          tensor.getArgNumber(), View::Of(graph::TypeOf(tensor)), side == kA ? points.a : points.b);
      Index first = place.slot + place.offset;
      matrices_[side].memory = place.memory;
      for (const Index& variable : within) {
        const int64_t stride =
            variable.AsAtom() ? place.offset.FactorOf(variable.AsAtom())->fixed() : 0;
        matrices_[side].strides.push_back(stride);
        first = first - variable * stride;
      }
      tile.offsets[side] = indices_.Emit(first);
    }

    semaphore_ = semaphore;
    const int64_t chunked = work_.chunked_axis;
    Shape loops = Join(roles_.batch, roles_.column, roles_.outer_depth, roles_.depth);
    int64_t tiles = work_.weight_tiles;
    if (chunked != kNoDim) {
      loops.push_back(chunked);
      tiles *= llvm::divideCeil(blocking_.Count(chunked), work_.row_chunk);
    }
    EmitTiles(loops, tile, step * tiles);
  }

  // Emits a loop over the tiles along each axis of `loops`. Tiles are numbered on from `number`,
  // across steps too, and go to the matrix units in turn. Gives the number of the next tile.
  Val EmitTiles(graph::ShapeRef loops, const Tile& outer, Val number) {
    if (loops.empty()) {
      EmitTile(outer, number % chip_.matrix_units());
      return number + 1;
    }
    const int64_t axis = loops[0], count = blocking_.Count(axis);
    const bool is_chunked = axis == work_.chunked_axis;
    const int64_t length = axis == roles_.column  ? chip_.array_columns()
                           : axis == roles_.depth ? chip_.array_rows()
                           : is_chunked           ? work_.row_chunk
                                                  : 1;
    return indices_.For(llvm::divideCeil(count, length), {number},
                        [&](const Index& part, const Vals& carried) {
                          const Val first = indices_.Emit(part * length);
                          Tile tile = outer;
                          for (auto [offset, matrix] : llvm::zip(tile.offsets, matrices_))
                            offset = offset + first * matrix.strides[axis];
                          if (llvm::is_contained(contraction_.depth, axis))
                            tile.has_begun = tile.has_begun + first;
                          const Val size = count % length == 0 || count < length
                                               ? first.Like(std::min(count, length))
                                               : Min(count - first, length);
                          if (axis == roles_.column) tile.columns = size;
                          if (axis == roles_.depth) tile.depth = size;
                          if (is_chunked) tile.rows = size;
                          return Vals{EmitTiles(loops.drop_front(), tile, carried[0])};
                        })[0];
  }

  // The counts and strides of the rows that stream through one tile. A pattern needs at least one
  // dimension, even for a single row.
  Pattern RowsIn(const Matrix& matrix) const {
    Pattern pattern{{}, {}};
    for (int64_t axis : roles_.rows) {
      if (blocking_.Count(axis) == 1) continue;
      pattern.counts.push_back(pattern.counts.empty() ? work_.row_chunk : blocking_.Count(axis));
      pattern.strides.push_back(matrix.strides[axis]);
    }
    return pattern.counts.empty() ? Pattern{{1}, {0}} : pattern;
  }

  // Each pass pushes its piece of the weights, unless the pass before left that in the array,
  // streams the rows through it, and pops the products into the sums.
  void EmitTile(const Tile& tile, Val unit) {
    const auto& [a, b, sums] = matrices_;
    const int64_t depth = std::min(blocking_.Count(roles_.depth), chip_.array_rows());
    const int64_t columns = std::min(blocking_.Count(roles_.column), chip_.array_columns());
    const Pattern rows = RowsIn(a), results = RowsIn(sums);
    for (auto [index, pass] : llvm::enumerate(passes_)) {
      if (index == 0 || pass.weights != passes_[index - 1].weights) {
        builder_.Do<PushOp>(b.memory.value, unit.value, semaphore_.value, tile.offsets[kB].value,
                            tile.depth.value, tile.columns.value, pass.weights,
                            Shape{depth, columns},
                            graph::Pick(b.strides, {roles_.depth, roles_.column}));
      }
      builder_.Do<StreamOp>(a.memory.value, unit.value, semaphore_.value, tile.offsets[kA].value,
                            tile.rows.value, pass.rows, Join(rows.counts, depth),
                            Join(rows.strides, a.strides[roles_.depth]));
      const Val adds = index == 0 ? tile.has_begun : unit.Like(1);
      builder_.Do<PopOp>(sums.memory.value, unit.value, semaphore_.value, tile.offsets[kSums].value,
                         adds.value, results.counts, results.strides);
    }
  }

  // Adds the part that ends with this step to the totals.
  void AddPart(Val step) {
    const Index slot = indices_.BindPosition(SlotOf(step), sum_slots_) * sums_size_;
    const Val is_first = step % depth_steps_ < part_steps_;
    Memory memory(kernel_, results_);
    const Point origin(results_.grid().sizes.size());
    Point point = origin;
    indices_.ForEachVector(results_.grid(), origin, sum_axes_, point, [&] {
      const Index offset = SumOffset(point, origin);
      const Place places[] = {{totals_, 0, offset, sums_size_}, {excesses_, 0, offset, sums_size_}};
      Vals state;
      for (const Place& place : places) state.push_back(Select(is_first, 0, memory.Load(place)));
      state =
          AddCompensated(state, memory.Load({matrices_[kSums].memory, slot, offset, sums_size_}));
      for (auto [place, value] : llvm::zip(places, state)) memory.Store(place, value);
    });
  }

  // The epilogue of the block of results that ends with this step.
  void EmitEpilogue(Val step) {
    const Val block = step / depth_steps_;
    const Point origin = results_.Enter(block);
    const Buffer sums = parts_ > 1 ? totals_ : matrices_[kSums].memory;
    const Index slot =
        parts_ > 1 ? 0 : indices_.BindPosition(block % sum_slots_, sum_slots_) * sums_size_;
    Elements elements(kernel_, results_);
    Point point(origin.size());
    indices_.ForEachVector(results_.grid(), origin, sum_axes_, point, [&] {
      const Val sum = elements.memory().Load({sums, slot, SumOffset(point, origin), sums_size_});
      elements.ProvideEverywhere(contraction_.result, Convert(sum, DTypeOf(contraction_.result)));
      elements.Finish(point, [&](PointRef axes) {
        return EpiloguePoint(contraction_.result, contraction_.At(axes).result);
      });
    });
    results_.Leave(block);
  }

  Kernel& kernel_;
  Builder& builder_;
  Indices& indices_;
  const Chip& chip_;
  const Contraction contraction_;
  const llvm::ArrayRef<Bf16Pass> passes_;
  const BlockingProblem problem_;
  const Blocking blocking_;
  const StepWork work_;
  const Roles& roles_;
  const Shape sum_axes_ = Join(roles_.batch, roles_.rows, roles_.column);
  Pipeline operands_, results_;
  const int64_t depth_steps_;  // The steps that one block of results takes.
  const int64_t part_steps_;   // The steps of one part of its sum. The last may have fewer.
  const int64_t parts_;
  std::array<Matrix, 3> matrices_;
  // Only with several parts: their compensated total, and the rounding error that it has taken on.
  Buffer totals_, excesses_;
  int64_t sums_size_ = 1, sum_slots_ = 1;
  Val semaphore_;  // Of the step that is being queued.
};

}  // namespace

void EmitContraction(Kernel& kernel, mlir::Operation* op) { ContractionEmitter(kernel, op).Emit(); }

}  // namespace modelc::tpu
