// cuda-unround-tf32-operands: leaves it to the tensor cores to round the operands of a dot whose
// algorithm is tf32.
//
// The importer spells that rounding out, for targets that multiply in f32. Here it would cost a
// pass over each operand, and would keep attention from being recognised.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_TF32_OPERANDS_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_TF32_OPERANDS_H_

#include "compiler/pass.h"

namespace modelc::cuda {

// It comes first, while the rounding still has the importer's form.
Pass UnroundTf32Operands();

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_TF32_OPERANDS_H_
