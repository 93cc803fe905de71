// What the arithmetic instructions compute. Scalars are vectors of one element.

#ifndef MODELC_BACKENDS_TPU_DEVICE_ALU_H_
#define MODELC_BACKENDS_TPU_DEVICE_ALU_H_

#include <cstdint>

#include "backends/tpu/program.pb.h"
#include "runtime/tensor_spec.h"

namespace modelc::tpu {

// Operands that the instruction lacks may be anything.
using AluFunction = void (*)(const void* a, const void* b, const void* c, void* result,
                             int64_t count);

// Null if there is no such instruction for the type.
AluFunction FindAluFunction(Opcode opcode, DType dtype, DType source);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_ALU_H_
