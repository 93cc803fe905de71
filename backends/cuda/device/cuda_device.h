// Runs an artifact on an NVIDIA GPU, or on the emulator.
//
// It emulates if `options.emulate` is set, or if MODELC_EMULATE is 1, and never for want of a GPU.
// LaunchRecorder, in emulated_driver.h, gives the emulator's counters for each launch.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_CUDA_DEVICE_H_
#define MODELC_BACKENDS_CUDA_DEVICE_CUDA_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "backends/cuda/abi.h"
#include "runtime/device.h"

namespace modelc::cuda {

// Unimplemented if this machine has no driver or GPU that can run the artifact.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact,
                                                   const DeviceOptions& options);

// Copies from memory that any library has allocated on the first real GPU, after the work that is
// in the default stream.
absl::Status ReadFromGpu(DeviceAddress source, void* destination, size_t bytes);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_CUDA_DEVICE_H_
