// Recognises the combiners whose terms may be taken in any order.
//
// StableHLO lets a reduction group its terms freely, but not reorder them, and its initial value
// need not be an identity. The graph's reductions do reorder, and may repeat their initial values.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_COMBINERS_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_COMBINERS_H_

#include <optional>

#include "dialects/graph/ops.h"

namespace modelc::stablehlo {

// The op of a region that only combines its two arguments with it. If they are complex, it is an
// addition, which takes their parts separately.
std::optional<graph::Opcode> SoleOpcode(mlir::Region& region);

// kMax or kMin, if the op is JAX's argmax or argmin: it reduces values and their positions along
// one dimension, and only the position is used.
std::optional<graph::Opcode> SoughtExtreme(mlir::Operation* reduce, int64_t dim);

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_COMBINERS_H_
