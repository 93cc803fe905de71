#include "runtime/model.h"

#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(Artifact artifact,
                                                         const DeviceOptions& options) {
  std::shared_ptr<Model> model(new Model(std::move(artifact)));
  ASSIGN_OR_RETURN(model->device_, OpenDevice(model->artifact_, options));
  return model;
}

absl::StatusOr<DeviceMemory> Model::Allocate(size_t bytes) const {
  ASSIGN_OR_RETURN(DeviceMemory memory, device_->Allocate(bytes));
  DeviceMemory::deleter_type counted = [self = shared_from_this(), free = memory.get_deleter(),
                                        bytes](DeviceAddress address) {
    free(address);
    const std::lock_guard lock(self->mutex_);
    self->memory_use_.live_bytes -= bytes;
  };
  const std::lock_guard lock(mutex_);
  memory_use_.live_bytes += bytes;
  memory_use_.peak_bytes = std::max(memory_use_.peak_bytes, memory_use_.live_bytes);
  return DeviceMemory(memory.release(), std::move(counted));
}

MemoryUse Model::memory_use() const {
  const std::lock_guard lock(mutex_);
  return memory_use_;
}

}  // namespace modelc
