#include "runtime/host_device.h"

#include <algorithm>

#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<DeviceMemory> HostDevice::Allocate(size_t bytes) const {
  ASSIGN_OR_RETURN(Mapping memory, allocate_(bytes));
  auto owner = std::make_shared<Mapping>(std::move(memory));
  return DeviceMemory(owner->data(), [owner](DeviceAddress) { *owner = Mapping(); });
}

absl::Status HostDevice::Read(DeviceAddress source, void* destination, size_t bytes) const {
  std::copy_n(source, bytes, static_cast<char*>(destination));
  return absl::OkStatus();
}

absl::Status HostDevice::Write(const void* source, DeviceAddress destination, size_t bytes) const {
  std::copy_n(static_cast<const char*>(source), bytes, destination);
  return absl::OkStatus();
}

}  // namespace modelc
