// A device's memory, for arrays and for the arenas of runs.
//
// Getting a block from a device takes a system call, and then page faults. So freed blocks wait for
// the next request of their size, which in a training loop is the next step. Those that wait never
// raise the total far above its earlier peak. A thread, which lives only while some do, gives them
// back if nothing asks for them.

#ifndef MODELC_PYTHON_PJRT_ALLOCATOR_H_
#define MODELC_PYTHON_PJRT_ALLOCATOR_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "runtime/device.h"

namespace modelc::pjrt {

// Never null. It must not outlive its allocator.
using Allocation = std::shared_ptr<char>;

// Any thread may use it.
class Allocator {
 public:
  struct Statistics {
    int64_t in_use = 0, peak = 0, idle = 0, allocations = 0, largest = 0;
    std::optional<int64_t> limit;
  };

  Allocator(const modelc::Device& device, std::optional<int64_t> limit)
      : device_(device), statistics_{.limit = limit} {}
  Allocator(const Allocator&) = delete;
  ~Allocator();

  // Memory that is needed only `briefly`, for one run, may come from a larger block.
  absl::StatusOr<Allocation> Allocate(int64_t bytes, bool briefly = false);

  Statistics statistics() const;
  void ResetPeak();

 private:
  using Clock = std::chrono::steady_clock;
  struct Block {
    DeviceMemory memory;
    int64_t bytes = 0;
    Clock::time_point freed;
  };

  // The sweeping thread is never joined, since a forked child lacks it. It shares this instead.
  struct Lock {
    std::mutex mutex;
    bool allocator_lives = true;
  };

  // All of these need the lock.
  absl::StatusOr<Block> TakeBlock(int64_t bytes, bool briefly);
  void ReleaseOldest();
  void StartSweeping();
  // Gives back what has waited too long, and returns whether to come again.
  bool Sweep();

  const modelc::Device& device_;
  const bool is_host_ = !device_.traits().has_own_memory;
  const std::shared_ptr<Lock> lock_ = std::make_shared<Lock>();
  Statistics statistics_;
  std::deque<Block> idle_;     // Oldest first.
  int64_t freed_to_heap_ = 0;  // In bytes, since the heap was last trimmed.
  int runs_ = 0;               // In progress, as their arenas show.
  Clock::time_point last_used_;
  std::optional<int> sweeping_at_depth_;  // The ForkDepth of the process that has the thread.
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_ALLOCATOR_H_
