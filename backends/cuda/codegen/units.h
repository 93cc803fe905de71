// Which of a GPU's units multiply the tiles of a contraction or of attention.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_UNITS_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_UNITS_H_

#include "backends/cuda/codegen/description.h"
#include "compiler/chooser.h"
#include "compiler/indexing/accuracy.h"
#include "runtime/tensor_spec.h"

namespace modelc::cuda {

// All of them read tiles whose rows in shared memory are this long.
inline constexpr int64_t kRowBytes = 128;
// On their way out through shared memory, rows of sums are this many elements apart from each
// other.
inline constexpr int64_t kSumsPadding = 8;

enum class Units {
  kThreads,     // By FMA, but not for f16 or bf16. Each has up to 8×8 sums.
  kSplitWarps,  // By three mma of tf32 for each of f32, as split_product.cc explains.
  kWarps,       // By mma, for f16, bf16 and tf32, on fragments that they load with ldmatrix.
  kWarpGroups,  // By wgmma, for f16, bf16 and tf32, from shared memory. Each has 64 rows.
};

// What a kernel has to multiply.
struct Products {
  DType dtype;  // Of the operands.
  Accuracy accuracy;
  double count;           // Of multiplications, with those that only fill the smallest tiles.
  double bytes;           // Of the operands and the results.
  bool may_split = true;  // Whether it has the registers for a split product.
  // Whether the kernel can have a warp group that only prepares operands, as wgmma needs for tf32.
  bool has_producers = false;
};

Units ChooseUnits(const Products& products, const Settings& settings, Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_UNITS_H_
