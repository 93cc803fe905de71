// Memory on a model's device that is used again by later runs, and replaced when one needs more.

#ifndef MODELC_RUNTIME_GROWING_MEMORY_H_
#define MODELC_RUNTIME_GROWING_MEMORY_H_

#include <cstdint>
#include <functional>

#include "runtime/model.h"

namespace modelc {

// Waits for the work that is queued, so that its memory can be freed.
using WaitForQueue = std::function<absl::Status()>;

class GrowingMemory {
 public:
  DeviceAddress data() const { return memory_.get(); }
  uint64_t capacity() const { return capacity_; }

  // If it is too small, its contents are lost, and no queued work may be using them. It first takes
  // just what is asked for. Later it takes some slack too, since sizes that have grown tend to go
  // on growing, as a decoder's cache does.
  absl::Status Reserve(const Model& model, uint64_t bytes) {
    if (bytes <= capacity_) return absl::OkStatus();
    return Replace(model, bytes, capacity_ == 0 ? 0 : SlackFor(model, bytes));
  }

  // It does without the slack if that is refused.
  absl::Status Replace(const Model& model, uint64_t bytes, uint64_t slack) {
    Free();
    absl::StatusOr<DeviceMemory> memory = model.Allocate(bytes + slack);
    if (!memory.ok()) return slack > 0 ? Replace(model, bytes, 0) : memory.status();
    memory_ = *std::move(memory);
    capacity_ = bytes + slack;
    return absl::OkStatus();
  }

  void Free() {
    memory_ = DeviceMemory();
    capacity_ = 0;
  }

  // Under a limit there is none, so that slack is never why something else is refused.
  static uint64_t SlackFor(const Model& model, uint64_t bytes) {
    return model.has_memory_limit() ? 0 : bytes / 4;
  }

 private:
  DeviceMemory memory_;
  uint64_t capacity_ = 0;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_GROWING_MEMORY_H_
