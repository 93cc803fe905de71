// One of the visible GPUs, in its primary context, which is the one that the CUDA runtime and the
// frameworks use too. So pointers and streams can pass between them and us.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_GPU_H_
#define MODELC_BACKENDS_CUDA_DEVICE_GPU_H_

#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "backends/cuda/device/driver.h"
#include "runtime/device.h"

// Calls the driver, and gives a status that names the call.
#define CUDA_CALL(gpu, name, ...)      \
  (::modelc::cuda::DriverIsInherited() \
       ? ::modelc::cuda::ClaimDriver() \
       : (gpu).driver().Check((gpu).driver().name(__VA_ARGS__), "cu" #name))

namespace modelc::cuda {

inline DevicePointer PointerOf(DeviceAddress address) {
  return reinterpret_cast<DevicePointer>(address);
}

// It must not outlive its Gpu.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

// Any thread may use it. Its functions make the context current themselves.
class Gpu {
 public:
  // Makes the context current on this thread, and then restores what the caller had. If that fails,
  // so do the calls in its scope.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
    bool pushed_;
  };

  struct Memory {
    size_t free_bytes = 0, total_bytes = 0;
  };

  static absl::StatusOr<std::unique_ptr<Gpu>> Open(const Driver& driver, int ordinal = 0);
  Gpu(const Gpu&) = delete;
  ~Gpu();

  const Driver& driver() const { return driver_; }
  int ordinal() const { return ordinal_; }
  ContextHandle context() const { return context_; }
  const std::string& name() const { return name_; }
  int compute_capability() const { return compute_capability_; }  // Such as 80.
  int max_shared_bytes() const { return max_shared_bytes_; }      // Of a block that opts in.

  // As the driver counts it, for all processes.
  absl::StatusOr<Memory> memory() const;
  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const;
  absl::StatusOr<Owned<StreamHandle>> CreateStream() const;
  absl::StatusOr<Owned<EventHandle>> CreateEvent() const;

  // Both wait for the copy, and so for all that is before it in the stream.
  absl::Status Read(DeviceAddress source, void* destination, size_t bytes,
                    StreamHandle stream) const;
  absl::Status Write(const void* source, DeviceAddress destination, size_t bytes,
                     StreamHandle stream) const;

  template <typename Handle>
  Owned<Handle> Own(Handle handle, Result (*release)(Handle)) const {
    return {handle, [this, release](Handle owned) {
              const Scope scope(*this);
              if (!DriverIsInherited()) release(owned);
            }};
  }

 private:
  Gpu(const Driver& driver, int ordinal) : driver_(driver), ordinal_(ordinal) {}

  absl::Status Describe();

  const Driver driver_;
  const int ordinal_;
  int device_ = 0;
  ContextHandle context_ = nullptr;
  std::string name_;
  int compute_capability_ = 0, max_shared_bytes_ = 0;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_GPU_H_
