// A contraction as a batch of matrix products, and how a GPU shares those out.
//
// Each of batch, rows, columns and depth is a run of the contraction's axes, so a convolution needs
// no im2col copy: a tile's elements are fetched from where they lie in the image.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_GEMM_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_GEMM_H_

#include "backends/cuda/codegen/tile_product.h"
#include "compiler/indexing/contraction.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {

struct Gemm {
  Gemm(const Contraction& contraction, const Description& gpu, bool allows_tf32);

  LoopRun batch, rows, columns, depth;
  bool a_by_depth, b_by_depth;  // Whether that is what is contiguous in each operand.

  Units units;
  // Of one block.
  int64_t tile_rows, tile_columns, tile_depth;
  int threads;
  int resident_blocks;  // How many share a multiprocessor's registers.
  int64_t stages;
  // Whether a step's product may still be under way during the next, which takes one of the stages.
  bool overlaps_steps = false;
  // With too few tiles for the GPU, or a depth at which one sum would drift, several blocks each
  // sum a part of the depth.
  int64_t splits, steps;

 private:
  // Gives the number of tiles.
  int64_t ChooseTile(DType dtype, const Description& gpu);
  // The most of the depth that one block may sum.
  int64_t LongestPart(DType dtype) const;
  void SplitDepth(int64_t tiles, int64_t longest, const Description& gpu);
  void ChoosePipeline(int64_t blocks, const Description& gpu);
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_GEMM_H_
