// Avoids a wrong answer with AVX-512: LLVM 22 can give a vpternlog the wrong table when it folds a
// select into it as a mask.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_SELECT_FENCE_H_
#define MODELC_BACKENDS_CPU_CODEGEN_SELECT_FENCE_H_

#include "llvm/IR/Function.h"

namespace modelc::cpu {

void KeepSelectsFromBitLogic(llvm::Function& function);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_SELECT_FENCE_H_
