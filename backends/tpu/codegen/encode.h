// Allocates a kernel's registers, and writes its instructions as the artifact stores them.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_ENCODE_H_
#define MODELC_BACKENDS_TPU_CODEGEN_ENCODE_H_

#include "backends/tpu/program.pb.h"
#include "dialects/tpu/ops.h"

namespace modelc::tpu {

// Leaves the semaphores, the steering and the products to the caller.
Routine Encode(KernelOp kernel);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_ENCODE_H_
