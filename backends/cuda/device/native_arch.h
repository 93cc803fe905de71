// Which of the compiler's architectures suits a GPU.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_NATIVE_ARCH_H_
#define MODELC_BACKENDS_CUDA_DEVICE_NATIVE_ARCH_H_

#include <string>

namespace modelc::cuda {

// The best code that a GPU runs, given its compute capability and the shared memory of a block.
std::string BestArch(int capability, int shared_bytes);

// The best code that all of this process's GPUs run, apart from those that run none. It is "sm_80"
// if there is no GPU, or no driver that works. This starts the driver, but creates no context.
std::string NativeArch();

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_NATIVE_ARCH_H_
