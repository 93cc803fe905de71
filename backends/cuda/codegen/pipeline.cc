#include "backends/cuda/codegen/pipeline.h"

namespace modelc::cuda {

void CopyPipeline::Fill(const Index& turn, llvm::ArrayRef<Load> loads) {
  // Copies go on by themselves, so they start before a prologue waits for its loads.
  for (const bool is_computed : {false, true}) {
    for (const Load& load : loads) {
      if ((load.matrix.compute != nullptr) != is_computed) continue;
      load.tile.Stage(StageOf(turn))
          .FetchLines(load.own_line, load.lines, load.matrix, load.first_line, load.first_depth);
    }
  }
}

// After the barrier, every thread's copies for this turn have arrived, and every thread has
// released the earlier turns that it is going to.
void CopyPipeline::Await(const Index&) {
  builder_.WaitForCopies(ahead_ - 1);
  if (readers_ == Units::kWarpGroups) builder_.PublishShared();
  builder_.Barrier();
}

void CopyPipeline::Release(const Index&) {
  if (stages_ == 1) builder_.Barrier();
}

void CopyPipeline::Drain() {
  builder_.WaitForCopies(0);
  builder_.Barrier();
}

}  // namespace modelc::cuda
