// graph-pad-to-bounds, for a target whose kernels need fixed sizes. It must be its first pass.

#ifndef MODELC_COMPILER_PASSES_BOUNDS_PAD_TO_BOUNDS_H_
#define MODELC_COMPILER_PASSES_BOUNDS_PAD_TO_BOUNDS_H_

#include "compiler/pass.h"

namespace modelc {

Pass PadToBounds();

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_BOUNDS_PAD_TO_BOUNDS_H_
