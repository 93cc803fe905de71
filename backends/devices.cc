#include "backends/cpu/device/cpu_device.h"
#include "backends/cuda/device/cuda_device.h"
#include "backends/tpu/device/tpu_device.h"
#include "runtime/device.h"

namespace modelc {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact,
                                                   const DeviceOptions& options) {
  const std::string& target = artifact.manifest().target();
  if (target == cuda::kTargetName) return cuda::OpenDevice(artifact, options);
  if (options.emulate) {
    return absl::InvalidArgumentError("only cuda is emulated, and the artifact is for '" + target +
                                      "'");
  }
  if (options.ordinal != 0) {
    return absl::InvalidArgumentError("only cuda has several devices, and the artifact is for '" +
                                      target + "', so the ordinal must be 0");
  }
  if (target == cpu::kTargetName) return cpu::OpenDevice(artifact, options);
  if (target == tpu::kTargetName) return tpu::OpenDevice(artifact);
  return absl::UnimplementedError("the artifact is for the target '" + target +
                                  "', which this runtime lacks");
}

}  // namespace modelc
