// The bytes of one tensor, wherever they are and whoever owns them.

#ifndef MODELC_API_MEMORY_H_
#define MODELC_API_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/model.h"

namespace modelc::api {

enum class Place : uint8_t { kHost, kGpu, kEmulatedGpu };

inline Place PlaceOf(const Device& device) {
  if (!device.traits().has_own_memory) return Place::kHost;
  return device.traits().emulated ? Place::kEmulatedGpu : Place::kGpu;
}

// Copies share the bytes, which live as long as any of them.
struct Memory {
  static absl::StatusOr<Memory> Allocate(const std::shared_ptr<const Model>& model, size_t bytes) {
    absl::StatusOr<DeviceMemory> memory = model->Allocate(bytes);
    if (!memory.ok()) return memory.status();
    return Memory{.data = *std::move(memory),
                  .bytes = bytes,
                  .place = PlaceOf(model->device()),
                  .home = model,
                  .is_lent = std::make_shared<std::atomic<bool>>()};
  }

  // Stands for an output whose size depends on data, and so has no memory until the run is over.
  static Memory Late() { return {.bytes = MODELC_HELD}; }
  bool is_late() const { return bytes == MODELC_HELD; }

  // A library that has a view of a GPU's memory may have queued work on it, in any stream.
  absl::Status WaitForBorrowers() const {
    return is_lent && *is_lent ? home->device().Synchronize() : absl::OkStatus();
  }

  std::shared_ptr<char> data;
  size_t bytes = 0;
  Place place = Place::kHost;
  std::shared_ptr<const Model> home;  // Null if another library owns the bytes.
  // Whether a view was ever exported, since its work may outlast it. Null if `home` is.
  std::shared_ptr<std::atomic<bool>> is_lent;
  bool writable = true;
};

using Memories = std::span<const Memory>;

}  // namespace modelc::api

#endif  // MODELC_API_MEMORY_H_
