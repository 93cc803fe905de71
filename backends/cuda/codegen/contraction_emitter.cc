// Emits a contraction as gemm.h cuts it up: while one stage of a tile's operands is multiplied, the
// next ones are on their way. gemm_epilogue.h does the rest of the fusion.
//
// With cp.async, a block takes one tile, and its threads both copy and multiply. With TMA, a block
// takes tile after tile, and its three warp groups have roles:
//
//   groups 0, 1   The crews, which multiply a tile and then run its epilogue.
//   group 2       Its first warp fills the stages, and so loads the next tile during an epilogue.
//                 For tf32, the other three round `b`. The crews get most of its registers.

#include "backends/cuda/codegen/gemm_epilogue.h"
#include "backends/cuda/codegen/tma_pipeline.h"

namespace modelc::cuda {
namespace {

// The loops over the steps of a tile, with either kind of pipeline.
class MainLoop {
 public:
  MainLoop(Function& function, const TiledGemm& tiled, Pipeline& pipeline)
      : function_(function),
        tiled_(tiled),
        schedule_(tiled.schedule),
        pipeline_(pipeline),
        a_(Stages(schedule_.tile.rows, tiled.gemm.a_by_depth)),
        b_(Stages(schedule_.tile.columns, tiled.gemm.b_by_depth)) {}

  // For the threads of the current crew.
  std::unique_ptr<TileProduct> CreateProduct() const {
    return TileProduct::Create(
        function_, {schedule_.units, schedule_.tile.rows, schedule_.tile.columns}, a_, b_);
  }

  SharedTile B(const Index& turn) const { return b_.Stage(pipeline_.StageOf(turn)); }

  void Fill(const TiledGemm::Tile& tile, const Index& step, const Index& turn) const {
    const Index depth = (tile.split * tiled_.launch.steps + step) * tiled_.launch.step_depth;
    llvm::SmallVector<Pipeline::Load, 3> loads = {
        {a_, 0, schedule_.tile.rows, tiled_.A(function_, tile.batch), tile.top, depth}};
    for (int64_t number = 0; number < tiled_.gemm.products; ++number) {
      loads.push_back({b_, number * tiled_.TileColumns(), tiled_.TileColumns(),
                       tiled_.B(function_, tile.batch, number), tile.left, depth});
    }
    pipeline_.Fill(turn, loads);
  }

  // Starts all the products of a tile, whose first step has this turn. It calls `fill_ahead` in
  // each step, as soon as the threads are free to.
  Vals Start(const TileProduct& product, const Index& first_turn,
             llvm::function_ref<void(const Index& step)> fill_ahead) const {
    // wgmma runs while its threads go on, so they start it first, and fill in its shadow. Other
    // products keep the threads busy, so the loads have to start before them.
    const bool is_asynchronous = schedule_.units == Units::kWarpGroups;
    const int pending = schedule_.overlaps_steps ? 1 : 0;
    return function_.indices().For(
        tiled_.launch.steps, product.Zeros(), [&](const Index& step, Vals sums) {
          const Index turn = first_turn + step;
          pipeline_.Await(turn);
          if (!is_asynchronous) fill_ahead(step);
          sums = product.Accumulate(std::move(sums), a_.Stage(pipeline_.StageOf(turn)), B(turn));
          if (is_asynchronous) fill_ahead(step);
          sums = product.Await(std::move(sums), pending);
          function_.IfBelow(step - pending, tiled_.launch.steps,
                            [&](const Index& done) { pipeline_.Release(first_turn + done); });
          return sums;
        });
  }

  // Waits for the last of them, and for the rest of the crew.
  Vals Finish(const TileProduct& product, const Index& first_turn, Vals sums) const {
    if (schedule_.overlaps_steps) {
      sums = product.Await(std::move(sums));
      pipeline_.Release(first_turn + (tiled_.launch.steps - 1));
    }
    pipeline_.Drain();
    return sums;
  }

 private:
  SharedTile Stages(int64_t lines, bool by_depth) const {
    const int64_t used =
        schedule_.uses_tma ? schedule_.stages : std::min(schedule_.stages, schedule_.steps);
    const SharedTile tile(function_, tiled_.gemm.dtype, lines, tiled_.launch.step_depth, by_depth,
                          used);
    return schedule_.uses_tma ? tile.SwizzledAsByTma() : tile;
  }

  Function& function_;
  const TiledGemm& tiled_;
  const GemmSchedule& schedule_;
  Pipeline& pipeline_;
  const SharedTile a_, b_;
};

void EmitBlockForEachTile(Kernel& kernel, const TiledGemm& tiled, const GemmEpilogue& epilogue) {
  const GemmSchedule& schedule = tiled.schedule;
  const int64_t ahead = tiled.launch.steps_ahead;
  Function& function = kernel.AddFunction(tiled.TileCount(), tiled.launch.threads);
  function.builder().ExpectResidentBlocks(schedule.resident_blocks);
  function.indices().AssumeNarrow(tiled.PaddedCounts());
  const TiledGemm::Tile tile = tiled.TileAt(function.indices(), function.block());
  CopyPipeline pipeline(function, schedule.stages, ahead, schedule.units);
  const MainLoop loop(function, tiled, pipeline);
  const std::unique_ptr<TileProduct> product = loop.CreateProduct();

  auto fill = [&](const Index& step) {
    function.IfBelow(step, tiled.launch.steps,
                     [&](const Index& own) { loop.Fill(tile, own, own); });
    pipeline.Commit();
  };
  // A prologue is too long to be emitted for each of the first steps.
  if (tiled.gemm.computes_a || tiled.gemm.computes_b) {
    function.indices().For(ahead, fill);
  } else {
    for (int64_t step = 0; step < ahead; ++step) fill(step);
  }
  Vals sums = loop.Start(*product, 0, [&](const Index& step) { fill(step + ahead); });
  sums = loop.Finish(*product, 0, std::move(sums));
  function.ReuseShared();
  epilogue.FinishTile(function, tile, *product, sums);
}

class PersistentEmitter {
 public:
  PersistentEmitter(Kernel& kernel, const TiledGemm& tiled, const GemmEpilogue& epilogue)
      : tiled_(tiled),
        schedule_(tiled.schedule),
        epilogue_(epilogue),
        rounds_(tiled.gemm.dtype == DType::kF32),
        function_(kernel.AddFunction(schedule_.blocks, (kCrewWarps + kGroupWarps) * kWarpSize)),
        builder_(function_.builder()),
        pipeline_(function_, schedule_.stages, tiled.launch.threads / kWarpSize,
                  rounds_ ? kRoundingWarps : 0),
        loop_(function_, tiled, pipeline_) {}

  void Emit() {
    builder_.ExpectResidentBlocks(1);
    const Index warp = function_.UniformWarp();
    const int producer_registers = rounds_ ? kRoundingRegisters : kFillingRegisters;
    builder_.When(
        function_.IsBelow(warp, kCrewWarps),
        [&] {
          builder_.RaiseRegisterLimit((kRegistersOfGroups - producer_registers) / 2);
          EmitCrews(warp);
        },
        [&] {
          builder_.LowerRegisterLimit(producer_registers);
          builder_.When(
              function_.IsBelow(warp, kCrewWarps + 1), [&] { EmitFilling(); },
              [&] {
                if (rounds_) EmitRounding(warp);
              });
        });
  }

 private:
  static constexpr int kGroupWarps = 4, kCrewWarps = 2 * kGroupWarps;
  static constexpr int kRoundingWarps = kGroupWarps - 1;
  // Each thread starts with 168 registers. These are what one thread of each group has together,
  // and what those of the last group keep.
  static constexpr int kRegistersOfGroups = 3 * 168;
  static constexpr int kFillingRegisters = 40, kRoundingRegisters = 88;

  // Visits every `crews`-th of the block's tiles from number `crew` on, with its number among them.
  void ForTiles(const Index& crew, int64_t crews,
                llvm::function_ref<void(const TiledGemm::Tile&, const Index& run)> visit) {
    function_.ForShare(function_.block() + crew * schedule_.blocks, crews * schedule_.blocks,
                       tiled_.TileCount(), [&](const Index& number) {
                         visit(tiled_.TileAt(function_.indices(), number),
                               number / schedule_.blocks);
                       });
  }

  void ForTurns(
      llvm::function_ref<void(const TiledGemm::Tile&, const Index& step, const Index& turn)>
          visit) {
    ForTiles(0, 1, [&](const TiledGemm::Tile& tile, const Index& run) {
      function_.indices().For(schedule_.steps, [&](const Index& step) {
        visit(tile, step, run * schedule_.steps + step);
      });
    });
  }

  void EmitFilling() {
    function_.AsCrew(0, kWarpSize, 0, [&] { ForTurns(std::bind_front(&MainLoop::Fill, &loop_)); });
  }

  // A warp rounds 32 lines at a time. Which warp starts moves on with each turn, to even them out.
  void EmitRounding(const Index& warp) {
    ForTurns([&](const TiledGemm::Tile&, const Index&, const Index& turn) {
      pipeline_.Edit(turn, [&] {
        function_.ForShare((warp + turn) % kRoundingWarps, kRoundingWarps,
                           schedule_.tile.columns / kWarpSize, [&](const Index& part) {
                             RoundForWarpGroups(function_, loop_.B(turn), part * kWarpSize);
                           });
      });
    });
  }

  void EmitCrews(const Index& warp) {
    const GemmLaunch& launch = tiled_.launch;
    const Index crew = warp / (launch.threads / kWarpSize) % launch.crews;
    function_.AsCrew(crew, launch.threads, launch.epilogue_bytes, [&] {
      const std::unique_ptr<TileProduct> product = loop_.CreateProduct();
      ForTiles(crew, launch.crews, [&](const TiledGemm::Tile& tile, const Index& run) {
        const Index first_turn = run * schedule_.steps;
        if (launch.crews > 1) pipeline_.BeginRun(run);
        Vals sums = loop_.Start(*product, first_turn, [](const Index&) {});
        if (launch.crews > 1) pipeline_.EndRun(run);
        sums = loop_.Finish(*product, first_turn, std::move(sums));
        epilogue_.FinishTile(function_, tile, *product, sums);
      });
    });
  }

  const TiledGemm& tiled_;
  const GemmSchedule& schedule_;
  const GemmEpilogue& epilogue_;
  const bool rounds_;
  Function& function_;
  Builder& builder_;
  TmaPipeline pipeline_;
  const MainLoop loop_;
};

}  // namespace

void Emit(Kernel& kernel, const GemmSchedule& schedule) {
  const TiledGemm tiled(kernel.body(), schedule);
  kernel.AddCounts(tiled.Counts());
  const GemmEpilogue epilogue(kernel, tiled);
  if (schedule.uses_tma) {
    PersistentEmitter(kernel, tiled, epilogue).Emit();
  } else {
    EmitBlockForEachTile(kernel, tiled, epilogue);
  }
  epilogue.AddLaterFunctions();
}

}  // namespace modelc::cuda
