// Checks an artifact's tensor maps, and has the driver encode them for the addresses of a launch.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_TENSOR_MAPS_H_
#define MODELC_BACKENDS_CUDA_DEVICE_TENSOR_MAPS_H_

#include <span>

#include "absl/status/statusor.h"
#include "backends/cuda/abi.h"
#include "backends/cuda/device/gpu.h"

namespace modelc::cuda {

// DataLoss, unless every map follows program.proto and lies within its buffer in every launch.
// `program` has a routine for each kernel of the manifest.
absl::Status CheckTensorMaps(const Program& program, const format::Manifest& manifest);

// `map` has been checked, and the GPU's context is current.
absl::StatusOr<EncodedTensorMap> Encode(const Gpu& gpu, const TensorMap& map,
                                        std::span<const DevicePointer> buffers);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_TENSOR_MAPS_H_
