// Finds the data that a kernel's cycles depend on, which a timing-only run still has to compute.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_STEERING_H_
#define MODELC_BACKENDS_TPU_CODEGEN_STEERING_H_

#include <set>

#include "dialects/tpu/ops.h"

namespace modelc::tpu {

// All that flows into the kernel's branches, and into where its windows start.
struct Steering {
  static Steering Of(KernelOp kernel);

  std::set<uint32_t> buffers;
  bool by_vectors = false;  // If not, it goes from DMA through the scalar unit alone.
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_STEERING_H_
