// Does tasks one after another on a thread of its own, which the first task starts.

#ifndef MODELC_RUNTIME_DISPATCHER_H_
#define MODELC_RUNTIME_DISPATCHER_H_

#include <memory>
#include <thread>

#include "runtime/event.h"

namespace modelc {

// One thread uses it at a time. In a forked child it starts afresh, without its parent's tasks.
class Dispatcher {
 public:
  Dispatcher() = default;
  Dispatcher(const Dispatcher&) = delete;
  // Waits for all tasks.
  ~Dispatcher();

  // The task fulfils `done`. If this fails, it never runs.
  absl::Status Submit(Task task, std::shared_ptr<HostEvent> done);

 private:
  struct Inbox;

  static void Work(const std::shared_ptr<Inbox>& inbox);
  void ForgetThreadOfParent();

  int fork_depth_ = ForkDepth();
  std::shared_ptr<Inbox> inbox_;  // Shared with the thread, and null while there is none.
  std::thread thread_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_DISPATCHER_H_
