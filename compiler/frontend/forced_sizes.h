// Finds the dimensions of inputs that a model forces to be equal to others.
//
// An exporter may call a mask's length `total`, while the model adds that mask to scores of
// `past + tokens`. With `total` replaced, a second import gives both the same size, so nothing lies
// between them that would keep attention from fusing. The run then checks the input instead.

#ifndef MODELC_COMPILER_FRONTEND_FORCED_SIZES_H_
#define MODELC_COMPILER_FRONTEND_FORCED_SIZES_H_

#include <span>

#include "compiler/frontend/options.h"
#include "mlir/IR/Block.h"

namespace modelc {

// Each finds sizes that are forced only once those of the one before are replaced, which is rare.
inline constexpr int kMostImports = 4;

// Replaces the symbols of `inputs` that follow from others in every run of the function's block,
// and returns whether there were any. The block may be what a failed import has left.
bool ReplaceForcedSizes(mlir::Block& block, std::span<SizedInput> inputs);

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_FORCED_SIZES_H_
