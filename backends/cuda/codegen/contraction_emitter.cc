// Emits a contraction as gemm.h cuts it up, with the rest of its fusion as an epilogue.
//
// While a block multiplies one stage of its tiles, the next ones are on their way. The sums then
// pass through shared memory, so that the epilogue is emitted once, and moves whole rows. If the
// depth is split, a second function adds up the parts, in order, before the epilogue.

#include <numeric>

#include "backends/cuda/codegen/gemm.h"
#include "backends/cuda/codegen/tile_product.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"

namespace modelc::cuda {
namespace {

// Emits the epilogue of several elements with all their stores last, so that their loads are under
// way at once. No later optimisation could do that, since a result may share an argument's memory.
class BatchedElements : public PointerElements {
 public:
  explicit BatchedElements(Function& function)
      : PointerElements(function.indices(), function.memory(), 1), builder_(function.builder()) {}

  // The stores from here on happen only if this holds.
  void StoreIf(Val condition) { condition_ = condition; }
  void Flush() {
    for (const Pending& store : std::exchange(pending_, {})) {
      builder_.When(store.condition,
                    [&] { PointerElements::Store(store.result, store.offset, store.value); });
    }
  }

 private:
  struct Pending {
    Val condition;
    size_t result;
    Index offset;
    Val value;
  };

  void Store(size_t result, const Index& offset, Val value) override {
    pending_.push_back({condition_, result, offset, value});
  }

  Builder& builder_;
  Val condition_;
  std::vector<Pending> pending_;
};

class ContractionEmitter {
 public:
  ContractionEmitter(Kernel& kernel, mlir::Operation* op, const GemmSchedule& schedule)
      : kernel_(kernel),
        contraction_(op),
        gemm_(Gemm::Of(contraction_)),
        schedule_(schedule),
        launch_(LaunchOf(gemm_, schedule_)),
        sum_type_(ComputeType(DTypeOf(contraction_.result))),
        result_shape_{gemm_.batch.size, gemm_.rows.size, gemm_.columns.size} {
    // A vector of the epilogue stays within the innermost axis of the columns.
    const int64_t minor =
        gemm_.columns.dims.empty() ? 1 : contraction_.sizes[gemm_.columns.dims.back()];
    lanes_ = LanesFor(kernel.body(), minor, {contraction_.a, contraction_.b});
  }

  void Emit() {
    if (launch_.splits > 1)
      kernel_.NeedScratch(launch_.splits * graph::Product(result_shape_) * SizeOf(sum_type_));
    EmitProduct();
    if (launch_.splits > 1) EmitTotal();
  }

 private:
  // A block's part of the work. `top` and `left` are the first row and column of its tile.
  struct Tile {
    Index split, batch, top, left;
  };

  Contraction::Points At(const Index& batch, const Index& row, const Index& column,
                         const Index& depth) const {
    Point axes(contraction_.sizes.size());
    PlaceRun(gemm_.batch, batch, contraction_.sizes, axes);
    PlaceRun(gemm_.rows, row, contraction_.sizes, axes);
    PlaceRun(gemm_.columns, column, contraction_.sizes, axes);
    PlaceRun(gemm_.depth, depth, contraction_.sizes, axes);
    return contraction_.At(axes);
  }

  std::pair<Matrix, Matrix> Operands(Function& function, const Index& batch) const {
    auto in_a = [=, this](const Index& row, const Index& depth) {
      const Point point = At(batch, row, 0, depth).a;
      Matrix::Place place{OffsetOf({contraction_.a, point})};
      for (const Contraction::Border& border : contraction_.borders) {
        place.bounds.emplace_back(point[border.dim], graph::ShapeOf(contraction_.a)[border.dim]);
      }
      return place;
    };
    auto in_b = [=, this](const Index& column, const Index& depth) {
      return Matrix::Place{OffsetOf({contraction_.b, At(batch, 0, column, depth).b})};
    };
    return {{function.memory().Of(contraction_.a), gemm_.rows.size, gemm_.depth.size, in_a},
            {function.memory().Of(contraction_.b), gemm_.columns.size, gemm_.depth.size, in_b}};
  }

  void EmitProduct() {
    const int64_t tiles_down = llvm::divideCeil(gemm_.rows.size, schedule_.tile.rows);
    const int64_t band = schedule_.band;
    const graph::Shape grid = {
        launch_.splits, gemm_.batch.size, tiles_down / band,
        static_cast<int64_t>(llvm::divideCeil(gemm_.columns.size, schedule_.tile.columns)), band};
    Function& function = kernel_.AddFunction(graph::Product(grid), launch_.threads);
    function.builder().ExpectResidentBlocks(schedule_.resident_blocks);
    const Point block = Delinearize(function.block(), grid);
    const Tile tile{block[0], block[1], (block[2] * band + block[4]) * schedule_.tile.rows,
                    block[3] * schedule_.tile.columns};
    FinishTile(function, tile, EmitMainLoop(function, tile));
  }

  // The loop over the steps of one split. Gives the block's sums, in shared memory.
  Pointer EmitMainLoop(Function& function, const Tile& tile) {
    Builder& builder = function.builder();
    const DType dtype = DTypeOf(contraction_.a);
    const int64_t stages = schedule_.stages, ahead = launch_.steps_ahead;
    const auto [a, b] = Operands(function, tile.batch);
    const SharedTile a_tiles(function, dtype, schedule_.tile.rows, launch_.step_depth,
                             gemm_.a_by_depth, std::min(stages, schedule_.steps));
    const SharedTile b_tiles(function, dtype, schedule_.tile.columns, launch_.step_depth,
                             gemm_.b_by_depth, std::min(stages, schedule_.steps));
    const std::unique_ptr<TileProduct> product = TileProduct::Create(
        function, {schedule_.units, schedule_.tile.rows, schedule_.tile.columns}, a_tiles, b_tiles);
    auto fetch = [&](const Index& step) {
      function.IfBelow(step, schedule_.steps, [&](const Index& own) {
        const Index depth = (tile.split * schedule_.steps + own) * launch_.step_depth;
        a_tiles.Stage(own % stages).Fetch(a, tile.top, depth);
        b_tiles.Stage(own % stages).Fetch(b, tile.left, depth);
      });
      builder.CommitCopies();
    };

    for (int64_t step = 0; step < ahead; ++step) fetch(step);
    // wgmma runs while its threads go on, so they start it first, and fetch in its shadow. Other
    // products keep the threads busy, so the fetch has to start before them.
    const bool is_asynchronous = schedule_.units == Units::kWarpGroups;
    Vals sums = function.indices().For(
        schedule_.steps, product->Zeros(), [&](const Index& step, Vals partial) {
          // After the barrier, every thread's copies for this step have arrived, and no thread
          // still reads the stage that the next fetch overwrites.
          builder.WaitForCopies(ahead - 1);
          product->PublishTiles();
          builder.Barrier();
          if (!is_asynchronous) fetch(step + ahead);
          partial = product->Accumulate(std::move(partial), a_tiles.Stage(step % stages),
                                        b_tiles.Stage(step % stages));
          if (is_asynchronous) fetch(step + ahead);
          return product->Await(std::move(partial), schedule_.overlaps_steps);
        });
    if (schedule_.overlaps_steps) sums = product->Await(sums);
    builder.WaitForCopies(0);
    builder.Barrier();
    function.ReuseShared();
    const int64_t pitch = TileProduct::PitchFor(schedule_.tile.columns);
    const Pointer memory =
        function.AllocateShared(launch_.splits == 1 ? DTypeOf(contraction_.result) : sum_type_,
                                schedule_.tile.rows * pitch);
    product->Store(sums, memory, pitch);
    builder.Barrier();
    return memory;
  }

  // Takes the tile's sums through the epilogue or, with split-K, into scratch memory. In each
  // *round*, every thread takes one vector. A thread whose vector lies beyond the result computes
  // the last one inside it instead, so that its loads are in bounds, and stores nothing.
  void FinishTile(Function& function, const Tile& tile, Pointer sums) {
    IndexEmitter& indices = function.indices();
    const int64_t across = schedule_.tile.columns / lanes_, vectors = gemm_.columns.size / lanes_,
                  rounds = schedule_.tile.rows * across / launch_.threads,
                  at_once = std::gcd(rounds, schedule_.rounds_at_once);
    MODELC_ASSERT(schedule_.tile.rows * across % launch_.threads == 0 && "a tile is whole rounds");
    const Index lane = indices.Lane(lanes_);
    indices.For(rounds / at_once, [&](const Index& group) {
      BatchedElements elements(function);
      for (int64_t round = 0; round < at_once; ++round) {
        const Index vector = (group * at_once + round) * launch_.threads + function.thread();
        const Index y = vector / across, x = vector % across;
        const Index row = tile.top + y, first = tile.left / lanes_ + x;
        const Val exists =
            function.IsBelow(row, gemm_.rows.size) & function.IsBelow(first, vectors);
        const Point place = {tile.batch, function.Limited(row, gemm_.rows.size),
                             function.Limited(first, vectors) * lanes_ + lane};
        const Val sum = indices.Load(
            sums, y * TileProduct::PitchFor(schedule_.tile.columns) + x * lanes_ + lane);
        if (launch_.splits == 1) {
          elements.StoreIf(exists);
          EmitEpilogue(elements, place, sum);
          continue;
        }
        function.builder().When(exists, [&] {
          indices.Store(
              function.Scratch(sum_type_),
              tile.split * graph::Product(result_shape_) + Linearize(place, result_shape_), sum);
        });
      }
      elements.Flush();
    });
  }

  // The second function of split-K. Each thread adds up the splits of one vector, and runs the
  // epilogue.
  void EmitTotal() {
    const int64_t count = graph::Product(result_shape_);
    Function& function = kernel_.AddFunction(llvm::divideCeil(count / lanes_, kBlockThreads));
    IndexEmitter& indices = function.indices();
    const bool is_long = IsFloat(sum_type_) && launch_.splits > kSumBlock;
    auto finish = [&](const Index& vector) {
      const Index offset = vector * lanes_ + indices.Lane(lanes_);
      auto add = [&](const Index& split, const Vals& sum) {
        const Val part = indices.Load(function.Scratch(sum_type_), split * count + offset);
        return is_long ? AddCompensated(sum, part) : Vals{sum[0] + part};
      };
      const Vals zeros(is_long ? 2 : 1, function.builder().Zero(sum_type_, lanes_));
      const Val total = indices.For(launch_.splits, zeros, add)[0];
      PointerElements elements = function.NewElementEmitter();
      EmitEpilogue(elements, Delinearize(offset, result_shape_), total);
    };
    function.IfBelow(function.block() * kBlockThreads + function.thread(), count / lanes_, finish);
  }

  // `place` is a batch, a row and a column.
  void EmitEpilogue(PointerElements& elements, PointRef place, Val sum) {
    elements.FinishEpilogue(contraction_.result.getDefiningOp(),
                            At(place[0], place[1], place[2], 0).result, {sum});
  }

  Kernel& kernel_;
  const Contraction contraction_;
  const Gemm gemm_;
  const GemmSchedule schedule_;
  const GemmLaunch launch_;
  const DType sum_type_;
  const graph::Shape result_shape_;  // The sizes of the batch, the rows and the columns.
  int lanes_;                        // Of the epilogue.
};

}  // namespace

void Emit(Kernel& kernel, const GemmSchedule& schedule) {
  ContractionEmitter(kernel, ContractionIn(kernel.body()), schedule).Emit();
}

}  // namespace modelc::cuda
