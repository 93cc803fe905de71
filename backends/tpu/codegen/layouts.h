// The layouts of contractions on a TPU: (8,128) tiles, with an array's columns along the lanes.
//
// DMA reads any layout, and an array can be fed along either axis of a matrix. So an operand that
// is not a constant stays as it is, unless its minor dimension is neither.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_LAYOUTS_H_
#define MODELC_BACKENDS_TPU_CODEGEN_LAYOUTS_H_

#include "compiler/target.h"

namespace modelc::tpu {

std::optional<OpLayouts> AnchorLayouts(mlir::Operation* op);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_LAYOUTS_H_
