// A verified artifact, loaded on its device. Any threads may share it.

#ifndef MODELC_RUNTIME_MODEL_H_
#define MODELC_RUNTIME_MODEL_H_

#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/artifact/artifact.h"
#include "runtime/device.h"

namespace modelc {

struct MemoryUse {
  size_t live_bytes = 0, peak_bytes = 0;
};

class Model : public std::enable_shared_from_this<Model> {
 public:
  static absl::StatusOr<std::shared_ptr<const Model>> Load(Artifact artifact,
                                                           const DeviceOptions& options = {});

  const Artifact& artifact() const { return artifact_; }
  const format::Manifest& manifest() const { return artifact_.manifest(); }
  const Device& device() const { return *device_; }

  // Memory on the device, which counts in memory_use() and keeps the model alive until it is freed.
  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const;
  MemoryUse memory_use() const;

 private:
  explicit Model(Artifact artifact) : artifact_(std::move(artifact)) {}

  Artifact artifact_;
  std::unique_ptr<Device> device_;
  mutable std::mutex mutex_;
  mutable MemoryUse memory_use_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_MODEL_H_
