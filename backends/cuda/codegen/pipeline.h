// Brings the operands of a block's steps into shared memory, while earlier steps are multiplied.
//
// Shared memory has a ring of *stages*. A *turn* counts the steps that the block has taken, and
// uses stage turn % stages. Each turn is filled, then awaited, read and released:
//
//   Fill(0)  Fill(1)  Await(0)  Fill(2)  ..read 0..  Release(0)  Await(1)  Fill(3)  ..read 1..
//
// There are two kinds. This file has the one in which all threads copy, by cp.async, and meet at a
// barrier in every turn. tma_pipeline.h has the other.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_PIPELINE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_PIPELINE_H_

#include "backends/cuda/codegen/shared_tile.h"

namespace modelc::cuda {

class Pipeline {
 public:
  // A part of a matrix, with zeros for what that lacks, for `lines` lines of a tile from
  // `own_line`. The tile has all the stages.
  struct Load {
    SharedTile tile;
    int64_t own_line, lines;
    Matrix matrix;
    Index first_line, first_depth;
  };

  virtual ~Pipeline() = default;

  Index StageOf(const Index& turn) const { return turn % stages_; }

  // Starts the loads of a turn. Its stage's previous turn must have been released, and the turn
  // after that one awaited, unless there is only one stage.
  virtual void Fill(const Index& turn, llvm::ArrayRef<Load> loads) = 0;
  // Follows each place where a turn might be filled, whether it is or not.
  virtual void Commit() {}
  // Until the turn's loads have arrived.
  virtual void Await(const Index& turn) = 0;
  // Says that this thread no longer reads the turn's stage.
  virtual void Release(const Index& turn) = 0;

  // Makes what SharedTile::Fetch started before the first turn readable after that turn's Await.
  virtual void IncludeEarlierCopies() {}
  // Until the readers have all finished, so that they may use shared memory for something else.
  virtual void Drain() = 0;

 protected:
  Pipeline(Function& function, int64_t stages)
      : function_(function), builder_(function.builder()), stages_(stages) {}

  Function& function_;
  Builder& builder_;
  const int64_t stages_;
};

class CopyPipeline : public Pipeline {
 public:
  // When a turn is awaited, `ahead` turns from it on have been committed. `readers` multiply them.
  CopyPipeline(Function& function, int64_t stages, int64_t ahead, Units readers)
      : Pipeline(function, stages), ahead_(ahead), readers_(readers) {}

  void Fill(const Index& turn, llvm::ArrayRef<Load> loads) override;
  void Commit() override { builder_.CommitCopies(); }
  void Await(const Index& turn) override;
  void Release(const Index& turn) override;
  void Drain() override;

 private:
  int64_t ahead_;
  Units readers_;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_PIPELINE_H_
