// What the devices that work in the host's own memory share.

#ifndef MODELC_RUNTIME_HOST_DEVICE_H_
#define MODELC_RUNTIME_HOST_DEVICE_H_

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "runtime/device.h"

namespace modelc {

// A host may flush subnormals or trap on overflow. That must neither reach the kernels, nor make
// results depend on which thread ran them.
class DefaultFloatEnvironment {
#ifdef __x86_64__
 public:
  DefaultFloatEnvironment() { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatEnvironment() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#else
 public:
  DefaultFloatEnvironment() {
    if (control_ != 0) __builtin_arm_wsr64("fpcr", 0);  // Writing it stalls the core.
  }
  ~DefaultFloatEnvironment() {
    if (control_ != 0) __builtin_arm_wsr64("fpcr", control_);
    __builtin_arm_wsr64("fpsr", flags_);
  }

 private:
  uint64_t control_ = __builtin_arm_rsr64("fpcr"), flags_ = __builtin_arm_rsr64("fpsr");
#endif
};

// The weights stay where the artifact has them.
class HostDevice : public Device {
 public:
  using Allocator = absl::StatusOr<Mapping> (*)(size_t bytes);

  HostDevice(const Artifact& artifact, Allocator allocate)
      : weights_(artifact.weights()), allocate_(allocate) {}

  DeviceAddress weights() const override { return const_cast<char*>(weights_.data()); }
  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const override;
  absl::Status Read(DeviceAddress source, void* destination, size_t bytes) const override;
  absl::Status Write(const void* source, DeviceAddress destination, size_t bytes) const override;

 private:
  std::string_view weights_;
  Allocator allocate_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_HOST_DEVICE_H_
