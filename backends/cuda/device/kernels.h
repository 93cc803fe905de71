// An artifact's PTX, compiled by the driver and ready to launch.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_KERNELS_H_
#define MODELC_BACKENDS_CUDA_DEVICE_KERNELS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "backends/cuda/abi.h"
#include "backends/cuda/device/batch.h"
#include "backends/cuda/device/gpu.h"

namespace modelc::cuda {

// One kernel of the manifest.
struct LoadedKernel {
  Owned<ModuleHandle> module;
  std::vector<LoadedEntry> launches;
  bool starts_early = false;
  std::vector<uint32_t> counts;  // As in Routine.
};

// `program` has a routine for each kernel of the manifest.
absl::StatusOr<std::vector<LoadedKernel>> LoadKernels(const Gpu& gpu, const Program& program,
                                                      const format::Manifest& manifest);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_KERNELS_H_
