// Runs an artifact's kernels on this machine's CPU, with the weights left where they are mapped.

#ifndef MODELC_BACKENDS_CPU_DEVICE_CPU_DEVICE_H_
#define MODELC_BACKENDS_CPU_DEVICE_CPU_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "backends/cpu/abi.h"
#include "runtime/device.h"

namespace modelc::cpu {

// Refuses an artifact that needs instructions which this CPU lacks.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact,
                                                   const DeviceOptions& options);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_DEVICE_CPU_DEVICE_H_
