#include "backends/cuda/device/native_arch.h"

#include <set>

#include "backends/cuda/device/driver.h"

namespace modelc::cuda {
namespace {

constexpr int kAmpere = 80, kHopper = 90;
// Code for sm_90 counts on this much, which some later GPUs, such as those of sm_120, do not have.
constexpr int kHopperSharedBytes = 227 << 10;

std::set<std::string> BestArchOfEachGpu() {
  if (DriverIsInherited()) return {};
  const absl::StatusOr<Driver> driver = LoadDriver();
  int count = 0;
  if (!driver.ok() || !ClaimDriver().ok() || driver->Init(0) != Result::kSuccess ||
      driver->DeviceGetCount(&count) != Result::kSuccess) {
    return {};
  }
  std::set<std::string> archs;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    if (driver->DeviceGet(&device, ordinal) != Result::kSuccess) continue;
    auto get = [&](DeviceAttribute attribute) {
      int value = 0;
      return driver->DeviceGetAttribute(&value, attribute, device) == Result::kSuccess ? value : 0;
    };
    const int capability =
        10 * get(DeviceAttribute::kCapabilityMajor) + get(DeviceAttribute::kCapabilityMinor);
    if (capability >= kAmpere)
      archs.insert(BestArch(capability, get(DeviceAttribute::kMaxSharedBytesOptIn)));
  }
  return archs;
}

}  // namespace

std::string BestArch(int capability, int shared_bytes) {
  if (capability < kHopper || shared_bytes < kHopperSharedBytes) return "sm_80";
  return capability == kHopper ? "sm_90a" : "sm_90";
}

// In the order of their names, each architecture runs wherever the next one does.
std::string NativeArch() {
  const std::set<std::string> archs = BestArchOfEachGpu();
  return archs.empty() ? "sm_80" : *archs.begin();
}

}  // namespace modelc::cuda
