// How arrays that multiply only bf16 make a wider product.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_BF16_PASSES_H_
#define MODELC_BACKENDS_TPU_CODEGEN_BF16_PASSES_H_

#include "backends/tpu/codegen/settings.h"
#include "dialects/tpu/ops.h"

namespace modelc::tpu {

// A *pass* multiplies one bf16 piece of each weight by one piece of each element of the rows, and a
// wider product is the sum of several passes.
struct Bf16Pass {
  Piece weights, rows;
};

llvm::ArrayRef<Bf16Pass> PassesFor(mlir::Operation* contraction, const Settings& settings);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_BF16_PASSES_H_
