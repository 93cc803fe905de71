#include "backends/cpu/device/cpu_device.h"
#include "backends/tpu/device/tpu_device.h"
#include "runtime/device.h"

namespace modelc {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact) {
  const std::string& target = artifact.manifest().target();
  if (target == cpu::kTargetName) return cpu::OpenDevice(artifact);
  if (target == tpu::kTargetName) return tpu::OpenDevice(artifact);
  return absl::UnimplementedError("the artifact is for the target '" + target +
                                  "', which this runtime lacks");
}

}  // namespace modelc
