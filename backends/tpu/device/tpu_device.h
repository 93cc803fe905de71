// Runs an artifact on a simulation of the chip that it was compiled for. HBM is the host's memory.

#ifndef MODELC_BACKENDS_TPU_DEVICE_TPU_DEVICE_H_
#define MODELC_BACKENDS_TPU_DEVICE_TPU_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "backends/tpu/chip.h"
#include "runtime/device.h"

namespace modelc::tpu {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_TPU_DEVICE_H_
