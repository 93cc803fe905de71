#include "backends/cuda/device/gpu.h"

#include <algorithm>

#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc::cuda {

Gpu::Scope::Scope(const Gpu& gpu)
    : driver_(gpu.driver_),
      pushed_(!DriverIsInherited() && driver_.CtxPushCurrent(gpu.context_) == Result::kSuccess) {}

Gpu::Scope::~Scope() {
  ContextHandle popped = nullptr;
  if (pushed_) driver_.CtxPopCurrent(&popped);
}

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::Open(const Driver& driver, int ordinal) {
  std::unique_ptr<Gpu> gpu(new Gpu(driver, ordinal));
  if (const absl::Status started = CUDA_CALL(*gpu, Init, 0); !started.ok()) {
    if (!absl::IsInternal(started)) return started;
    return CannotRunHere(absl::StrCat("the NVIDIA driver does not start (", started.message(), ")"),
                         "check nvidia-smi");
  }
  int count = 0;
  RETURN_IF_ERROR(CUDA_CALL(*gpu, DeviceGetCount, &count));
  if (ordinal < 0 || ordinal >= count) {
    return absl::InvalidArgumentError(
        Format("there is no GPU with the ordinal %d: this process sees %d, counted from 0", ordinal,
               count));
  }
  RETURN_IF_ERROR(CUDA_CALL(*gpu, DeviceGet, &gpu->device_, ordinal));
  RETURN_IF_ERROR(gpu->Describe());
  ContextHandle context = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(*gpu, DevicePrimaryCtxRetain, &context, gpu->device_));
  gpu->context_ = context;
  return gpu;
}

Gpu::~Gpu() {
  if (context_ != nullptr && !DriverIsInherited()) driver_.DevicePrimaryCtxRelease(device_);
}

absl::Status Gpu::Describe() {
  char name[256] = {};
  RETURN_IF_ERROR(CUDA_CALL(*this, DeviceGetName, name, sizeof(name) - 1, device_));
  name_ = name;
  auto get = [&](DeviceAttribute attribute, int& value) {
    return CUDA_CALL(*this, DeviceGetAttribute, &value, attribute, device_);
  };
  int major = 0, minor = 0;
  RETURN_IF_ERROR(get(DeviceAttribute::kCapabilityMajor, major));
  RETURN_IF_ERROR(get(DeviceAttribute::kCapabilityMinor, minor));
  compute_capability_ = 10 * major + minor;
  return get(DeviceAttribute::kMaxSharedBytesOptIn, max_shared_bytes_);
}

absl::StatusOr<Gpu::Memory> Gpu::memory() const {
  const Scope scope(*this);
  Memory memory;
  RETURN_IF_ERROR(CUDA_CALL(*this, MemGetInfo, &memory.free_bytes, &memory.total_bytes));
  return memory;
}

absl::StatusOr<DeviceMemory> Gpu::Allocate(size_t bytes) const {
  RETURN_IF_ERROR(ClaimDriver());
  const Scope scope(*this);
  DevicePointer pointer = 0;
  // The driver refuses to allocate nothing.
  const Result result = driver_.MemAlloc(&pointer, std::max<size_t>(bytes, 1));
  if (result == Result::kOutOfMemory) {
    ASSIGN_OR_RETURN(const Memory left, memory());
    return absl::ResourceExhaustedError(Format(
        "the GPU is out of memory: %.1f MB are needed, and %.1f of its %.1f MB are free. Stop "
        "other programs that use it, or compile for a smaller batch",
        bytes / 1e6, left.free_bytes / 1e6, left.total_bytes / 1e6));
  }
  RETURN_IF_ERROR(driver_.Check(result, "cuMemAlloc"));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows it.
  return DeviceMemory(reinterpret_cast<DeviceAddress>(pointer), [this](DeviceAddress address) {
    const Scope scope(*this);
    if (!DriverIsInherited()) driver_.MemFree(PointerOf(address));
  });
}

absl::StatusOr<Owned<StreamHandle>> Gpu::CreateStream() const {
  const Scope scope(*this);
  StreamHandle stream = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(*this, StreamCreate, &stream, kStreamNonBlocking));
  return Own(stream, driver_.StreamDestroy);
}

absl::StatusOr<Owned<EventHandle>> Gpu::CreateEvent() const {
  const Scope scope(*this);
  EventHandle event = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(*this, EventCreate, &event, kEventDisableTiming));
  return Own(event, driver_.EventDestroy);
}

absl::Status Gpu::Read(DeviceAddress source, void* destination, size_t bytes,
                       StreamHandle stream) const {
  if (bytes == 0) return absl::OkStatus();
  const Scope scope(*this);
  RETURN_IF_ERROR(CUDA_CALL(*this, MemcpyDtoHAsync, destination, PointerOf(source), bytes, stream));
  return CUDA_CALL(*this, StreamSynchronize, stream);
}

// Not cuMemcpyHtoD, which may return before the bytes arrive, and which our streams do not wait
// for.
absl::Status Gpu::Write(const void* source, DeviceAddress destination, size_t bytes,
                        StreamHandle stream) const {
  if (bytes == 0) return absl::OkStatus();
  const Scope scope(*this);
  RETURN_IF_ERROR(CUDA_CALL(*this, MemcpyHtoDAsync, PointerOf(destination), source, bytes, stream));
  return CUDA_CALL(*this, StreamSynchronize, stream);
}

}  // namespace modelc::cuda
