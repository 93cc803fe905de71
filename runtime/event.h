// The outcome of work that was submitted, and may not have finished yet.

#ifndef MODELC_RUNTIME_EVENT_H_
#define MODELC_RUNTIME_EVENT_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "runtime/fork.h"

namespace modelc {

// Any threads may use it at once.
class Event {
 public:
  virtual ~Event() = default;

  // Whether Wait would return at once.
  virtual bool IsReady() const = 0;
  // Gives the same outcome every time.
  virtual absl::Status Wait() const = 0;
};

using Task = std::function<absl::Status()>;

// An event for work that a thread of this process does. A forked child lacks that thread, so an
// event that was not ready at the fork has failed there.
class HostEvent final : public Event {
 public:
  using Callback = std::function<void(const absl::Status&)>;

  static std::shared_ptr<HostEvent> Finished(absl::Status outcome);

  bool IsReady() const override { return is_set_ || is_orphan(); }
  absl::Status Wait() const override;
  // Whether this is a forked child, and the work had not finished at the fork.
  bool is_orphan() const { return !is_set_ && fork_depth_ != ForkDepth(); }

  // Calls it now if the event is ready, and otherwise later, on the thread that does the work. It
  // must not throw.
  void OnReady(Callback callback);

  // Runs `task`, whose result or exception becomes the outcome. The task is destroyed before the
  // event is ready, so whoever has waited finds that what it held is free. Call this once.
  void Fulfil(Task task);

 private:
  const int fork_depth_ = ForkDepth();
  mutable std::mutex mutex_;
  mutable std::condition_variable was_set_;
  std::atomic<bool> is_set_ = false;
  absl::Status outcome_;  // It does not change once `is_set_` is true.
  std::vector<Callback> callbacks_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_EVENT_H_
