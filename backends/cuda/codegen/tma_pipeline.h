// The pipeline in which one thread starts a turn's loads, by TMA, and no block barrier is needed.
//
// Each stage has two mbarriers. *Full* completes a phase when a turn's bytes have arrived, and
// *empty* when every warp that reads the stage has released it. Turn t is phase t / stages of both.
// The warp that fills may therefore be one of the readers, or may run ahead by itself.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_TMA_PIPELINE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_TMA_PIPELINE_H_

#include "backends/cuda/codegen/pipeline.h"

namespace modelc::cuda {

class TmaPipeline : public Pipeline {
 public:
  // All of the block's threads make it, before they allocate any shared memory. Each turn is read
  // by `readers` warps. Before that, `editors` other warps may change it.
  TmaPipeline(Function& function, int64_t stages, int readers, int editors = 0);

  // The first warp of the current crew does this. It waits for the stage to be released.
  void Fill(const Index& turn, llvm::ArrayRef<Load> loads) override;
  void Await(const Index& turn) override;
  void Release(const Index& turn) override;
  void IncludeEarlierCopies() override;
  void Drain() override { builder_.Barrier(); }

  // Each editor calls this for every turn. `edit` runs once the turn's loads have arrived.
  void Edit(const Index& turn, llvm::function_ref<void()> edit);

  // For two crews of readers that take runs of turns alternately. A wait tells only an mbarrier's
  // latest two phases apart, so a crew must not await a turn until the other has awaited all the
  // earlier ones. This also keeps the crews from competing for the tensor cores.
  void BeginRun(const Index& run);
  void EndRun(const Index& run);

 private:
  // The numbers of the mbarriers.
  Index Full(const Index& stage) const { return stage; }
  Index Empty(const Index& stage) const { return stage + stages_; }
  Index Edited(const Index& stage) const { return stage + 2 * stages_; }
  Index Order(const Index& crew) const { return crew + 3 * stages_; }

  Val AddressOf(const Index& mbarrier) const;
  // Phase -1 counts as complete.
  void Wait(const Index& mbarrier, const Index& phase) const;
  // Once for the whole warp, after all that its threads have done.
  void Arrive(const Index& mbarrier) const;
  void Start(const Load& load, const Index& stage) const;

  Pointer mbarriers_;
  int editors_;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_TMA_PIPELINE_H_
