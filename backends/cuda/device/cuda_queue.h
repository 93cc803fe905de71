// Collects a run's launches and copies, and sends them to the GPU when it is asked to finish them
// or to send them.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_CUDA_QUEUE_H_
#define MODELC_BACKENDS_CUDA_DEVICE_CUDA_QUEUE_H_

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "backends/cuda/device/kernels.h"
#include "runtime/device.h"

namespace modelc::cuda {

// The arguments must outlive the queue and the work that it sends. `transfers` is a stream that
// holds no kernels.
absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const Gpu& gpu, StreamHandle transfers,
                                                   const format::Manifest& manifest,
                                                   std::span<const LoadedKernel> kernels);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_CUDA_QUEUE_H_
