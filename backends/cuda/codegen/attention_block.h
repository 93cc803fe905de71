// What a block does alike in attention and in the passes of its gradient.
//
// It owns some lines, and takes them past those of the other side in steps, as attention_tiling.h
// describes. A step has two kinds of product. *Scoring* multiplies the block's lines by the step's,
// which gives a thread some *cells*, each for one query and one key. *Mixing* multiplies weights
// that are computed from the cells by the step's lines, and adds that to the block's sums.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_BLOCK_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_BLOCK_H_

#include "backends/cuda/codegen/pipeline.h"
#include "backends/cuda/codegen/tile_product.h"

namespace modelc::cuda {

// Of the keys or of the values, whichever the matrix has in its last dimension.
inline int64_t WidthOf(mlir::Value matrix) { return graph::SizesOf(matrix).back().fixed(); }

class AttentionBlock {
 public:
  // The first of some steps, and how many they are.
  struct Steps {
    Val first, count;
  };

  // Some neighbouring cells of one of a thread's rows, as the lanes of a vector.
  struct Cells {
    Val Of(const Vals& all) const { return FromLanes(llvm::ArrayRef(all).slice(first, lanes)); }
    void Put(Val vector, Vals& all) const;

    size_t first;  // Among the thread's cells.
    int lanes;
    // A cell beyond the last line has that line's point instead.
    Point of_query, of_score;
    // Whether the row is one of the block's lines, and the lanes are lines of the step.
    Val row_exists, columns_exist;
  };

  // `number` says which lines of which member of the batch the block owns.
  AttentionBlock(Function& function, const Attention& attention, const AttentionTiling& tiling,
                 bool owns_keys, const Index& number);

  // Adds a function that has `splits` blocks for each block's lines.
  static Function& AddFunction(Kernel& kernel, const Attention& attention,
                               const AttentionTiling& tiling, bool owns_keys, Size splits = 1);

  PointRef member() const { return member_; }
  const Index& first_line() const { return first_line_; }
  Size step_count() const { return step_count_; }
  PointerElements& elements() { return elements_; }

  // Shared memory for the block's lines of a matrix, which starts copying them there.
  SharedTile FetchOwn(mlir::Value matrix) const;
  // Shared memory for the stages of a matrix of the other side, which ForSteps then fills.
  SharedTile AllocateStages(mlir::Value matrix, bool is_scored);

  // The tiles only lend their type and their order.
  void CreateScoring(const SharedTile& own, const SharedTile& other);
  const TileProduct& scoring() const { return *scoring_; }
  std::unique_ptr<TileProduct> CreateMixing(const SharedTile& own, const SharedTile& other) const;

  // The steps in which any cell is visible. In a gradient, a query whose largest score is not far
  // above the hidden ones sees all the keys. All threads must take part.
  Steps VisibleSteps();

  // How far a block has come. `turn` counts the steps that it has taken, from 0.
  struct Progress {
    Vals state;
    Val position, turn;
  };
  // Runs `body` for every `stride`-th position up to `end`, once the stage has the position's step.
  // `body` calls `prefetch` once, as soon as the threads are free to start loading the next step.
  using StepAt = llvm::function_ref<Index(Val position)>;
  using Body = llvm::function_ref<Vals(const Index& step, const Index& stage, const Vals& state,
                                       llvm::function_ref<void()> prefetch)>;
  Progress ForSteps(const Progress& start, Val end, Val stride, StepAt step_at, Body body);

  void ForCells(const Index& step, llvm::function_ref<void(const Cells&)> visit);

  // exp(score - largest)
  Val ShareOf(Val score, Val largest) const;

  // sums + weights · lines, where the weights are laid out as cells.
  Vals Mix(const TileProduct& mixing, Vals sums, const Vals& weights,
           const SharedTile& lines) const;

  // Calls `store` for each vector of the block's sums, with its line and its columns. They pass
  // through shared memory as `dtype`, so that neighbouring threads get neighbouring vectors.
  void StoreSums(const TileProduct& mixing, const Vals& sums, int64_t width, DType dtype,
                 llvm::function_ref<void(const Index&, const Index&, Val)> store) const;
  // The same into one of the op's results.
  void StoreResult(const TileProduct& mixing, const Vals& sums, mlir::OpResult result) const;

 private:
  Point PointOf(bool is_key, const Index& line, const Index& column) const;
  Matrix MatrixOf(mlir::Value matrix, bool of_keys) const;
  int64_t PaddedWidth(mlir::Value matrix) const;
  // The least of `first` and the largest of `end` over the whole block.
  Vals JoinRanges(Vals range) const;

  Function& function_;
  Builder& builder_;
  IndexEmitter& indices_;
  const Attention& attention_;
  const AttentionTiling& tiling_;
  const DType dtype_;
  const bool owns_keys_;
  const Size own_count_, other_count_, step_count_;
  // It is made outside the loop, so that what depends only on a thread's rows is computed once.
  PointerElements elements_;
  const std::unique_ptr<Pipeline> pipeline_;
  llvm::SmallVector<Pipeline::Load, 2> loads_;  // Of the first step.
  Point member_;
  Index first_line_;
  std::unique_ptr<TileProduct> scoring_;
  Point own_lines_;  // Of this thread's rows, but none beyond the last.
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_ATTENTION_BLOCK_H_
