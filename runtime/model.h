// A verified artifact, loaded on its device. Any threads may share it.

#ifndef MODELC_RUNTIME_MODEL_H_
#define MODELC_RUNTIME_MODEL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/artifact/artifact.h"
#include "runtime/device.h"
#include "runtime/modelc.h"

namespace modelc {

struct MemoryUse {
  size_t live_bytes = 0, peak_bytes = 0;
};

// These govern Model::Allocate.
struct MemoryOptions {
  size_t limit = SIZE_MAX;                    // Of the live bytes.
  std::optional<modelc_allocator> allocator;  // In place of the device's own.
};

class Model : public std::enable_shared_from_this<Model> {
 public:
  static absl::StatusOr<std::shared_ptr<const Model>> Load(Artifact artifact,
                                                           const DeviceOptions& options = {},
                                                           const MemoryOptions& memory = {});

  const Artifact& artifact() const { return artifact_; }
  const format::Manifest& manifest() const { return artifact_.manifest(); }
  const Device& device() const { return *device_; }

  // Whether the step writes to an output that has a donor. Copying the donor there does not count,
  // since that leaves it as it is.
  bool WritesDonated(size_t variant, int step) const { return writes_donated_[variant][step]; }

  // Memory on the device, which counts in memory_use() and keeps the model alive until it is freed.
  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const;
  MemoryUse memory_use() const;
  bool has_memory_limit() const { return memory_.limit != SIZE_MAX; }

 private:
  Model(Artifact artifact, const MemoryOptions& memory)
      : artifact_(std::move(artifact)), memory_(memory) {}

  Artifact artifact_;
  MemoryOptions memory_;
  std::unique_ptr<Device> device_;
  std::vector<std::vector<bool>> writes_donated_;
  // There is no lock, since a forked child could find it held. Claimed bytes are those that are
  // live, and those that are being allocated.
  mutable std::atomic<size_t> claimed_bytes_ = 0, live_bytes_ = 0, peak_bytes_ = 0;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_MODEL_H_
