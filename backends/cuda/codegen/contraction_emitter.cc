// Emits a contraction as gemm.h cuts it up. A block takes one tile: while it multiplies one stage
// of its operands, the next ones are on their way. gemm_epilogue.h does the rest of the fusion.

#include "backends/cuda/codegen/gemm_epilogue.h"

namespace modelc::cuda {

void Emit(Kernel& kernel, const GemmSchedule& schedule) {
  const TiledGemm tiled(kernel.body(), schedule);
  const GemmEpilogue epilogue(kernel, tiled);
  const Gemm& gemm = tiled.gemm;
  const GemmLaunch& launch = tiled.launch;
  Function& function = kernel.AddFunction(tiled.TileCount(), launch.threads);
  Builder& builder = function.builder();
  builder.ExpectResidentBlocks(schedule.resident_blocks);

  const TiledGemm::Tile tile = tiled.TileAt(function.block());
  const int64_t stages = schedule.stages, ahead = launch.steps_ahead;
  const SharedTile a_tiles(function, gemm.dtype, schedule.tile.rows, launch.step_depth,
                           gemm.a_by_depth, std::min(stages, schedule.steps));
  const SharedTile b_tiles(function, gemm.dtype, schedule.tile.columns, launch.step_depth,
                           gemm.b_by_depth, std::min(stages, schedule.steps));
  const std::unique_ptr<TileProduct> product = TileProduct::Create(
      function, {schedule.units, schedule.tile.rows, schedule.tile.columns}, a_tiles, b_tiles);

  auto fetch = [&](const Index& step) {
    function.IfBelow(step, schedule.steps, [&](const Index& own) {
      const Index depth = (tile.split * schedule.steps + own) * launch.step_depth;
      auto fetch_a = [&] {
        a_tiles.Stage(own % stages).Fetch(tiled.A(function, tile.batch), tile.top, depth);
      };
      // Copies go on by themselves, so they start before a prologue waits for its loads.
      if (!gemm.computes_a) fetch_a();
      for (int64_t number = 0; number < gemm.products; ++number) {
        b_tiles.Stage(own % stages)
            .FetchLines(number * tiled.TileColumns(), tiled.TileColumns(),
                        tiled.B(function, tile.batch, number), tile.left, depth);
      }
      if (gemm.computes_a) fetch_a();
    });
    builder.CommitCopies();
  };
  // A prologue is too long to be emitted for each of the first steps.
  if (gemm.computes_a || gemm.computes_b) {
    function.indices().For(ahead, fetch);
  } else {
    for (int64_t step = 0; step < ahead; ++step) fetch(step);
  }

  // wgmma runs while its threads go on, so they start it first, and fetch in its shadow. Other
  // products keep the threads busy, so the fetch has to start before them.
  const bool is_asynchronous = schedule.units == Units::kWarpGroups;
  Vals sums = function.indices().For(
      schedule.steps, product->Zeros(), [&](const Index& step, Vals partial) {
        // After the barrier, every thread's copies for this step have arrived, and no thread still
        // reads the stage that the next fetch overwrites.
        builder.WaitForCopies(ahead - 1);
        product->PublishTiles();
        builder.Barrier();
        if (!is_asynchronous) fetch(step + ahead);
        partial = product->Accumulate(std::move(partial), a_tiles.Stage(step % stages),
                                      b_tiles.Stage(step % stages));
        if (is_asynchronous) fetch(step + ahead);
        return product->Await(std::move(partial), schedule.overlaps_steps);
      });
  if (schedule.overlaps_steps) sums = product->Await(sums);
  builder.WaitForCopies(0);
  builder.Barrier();

  function.ReuseShared();
  epilogue.FinishTile(function, tile, *product, sums);
  epilogue.AddLaterFunctions();
}

}  // namespace modelc::cuda
