// The bytes of one tensor, wherever they are and whoever owns them.

#ifndef MODELC_PYTHON_NATIVE_MEMORY_H_
#define MODELC_PYTHON_NATIVE_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/model.h"

namespace modelc::python {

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
    return Memory{*std::move(memory), bytes, PlaceOf(model->device()), model};
  }

  std::shared_ptr<char> data;
  size_t bytes = 0;
  Place place = Place::kHost;
  std::shared_ptr<const Model> home;  // Null if another library owns the bytes.
  bool writable = true;
};

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_MEMORY_H_
