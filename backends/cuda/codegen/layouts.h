// The layouts of contractions on a GPU: channels last, and matrices in either order.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_LAYOUTS_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_LAYOUTS_H_

#include "compiler/target.h"

namespace modelc::cuda {

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_LAYOUTS_H_
