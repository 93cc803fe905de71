// The runs that JAX has submitted in this process, and that may not have finished.
//
// A run waits only for runs that were submitted before it, so none can wait for another in a cycle.
// A fork waits for all of them, so that the child finds every array complete.

#ifndef MODELC_PYTHON_PJRT_BACKLOG_H_
#define MODELC_PYTHON_PJRT_BACKLOG_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/event.h"

namespace modelc::pjrt {

class Device;

class Backlog {
 public:
  // One thread submits at a time: the one that holds this.
  using Turn = std::unique_lock<std::mutex>;

  static Backlog& OfProcess();

  // A loop in Python may be far quicker than its device, and each of its runs holds the memory of
  // its results. So this first waits until the device is not too far behind.
  Turn WaitForTurn(const Device& device);

  // These need the turn. `device` is the run's first, and `bytes` the memory that it has allocated.
  void Add(const Device& device, std::shared_ptr<HostEvent> done, int64_t bytes);
  void WaitForAll();

 private:
  struct Run {
    const Device* device;
    std::shared_ptr<HostEvent> done;
    int64_t bytes;
  };

  // The run to wait for before the device takes another, or null.
  std::shared_ptr<HostEvent> FirstInTheWay(const Device& device);

  std::mutex mutex_;
  std::vector<Run> runs_;  // The oldest first.
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_BACKLOG_H_
