#include "runtime/dispatcher.h"

#include <pthread.h>

#include <deque>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace modelc {

struct Dispatcher::Inbox {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<Task, std::shared_ptr<HostEvent>>> tasks;
  bool is_closed = false;
};

Dispatcher::~Dispatcher() {
  ForgetThreadOfParent();
  if (inbox_ == nullptr) return;
  {
    const std::lock_guard lock(inbox_->mutex);
    inbox_->is_closed = true;
  }
  inbox_->changed.notify_one();
  // The callback of an event may let go of whatever owns this.
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void Dispatcher::ForgetThreadOfParent() {
  if (std::exchange(fork_depth_, ForkDepth()) == ForkDepth()) return;
  // Joining it would wait for ever, and destroying it without would end the process. Its share of
  // the inbox is never given up, so nothing touches a mutex that it may have held.
  std::construct_at(&thread_);
  inbox_ = nullptr;
}

absl::Status Dispatcher::Submit(Task task, std::shared_ptr<HostEvent> done) {
  ForgetThreadOfParent();
  if (inbox_ == nullptr) {
    auto inbox = std::make_shared<Inbox>();
    try {
      thread_ = std::thread(Work, inbox);
    } catch (const std::system_error& error) {
      return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
    }
    inbox_ = std::move(inbox);
  }
  {
    const std::lock_guard lock(inbox_->mutex);
    inbox_->tasks.emplace_back(std::move(task), std::move(done));
  }
  inbox_->changed.notify_one();
  return absl::OkStatus();
}

void Dispatcher::Work(const std::shared_ptr<Inbox>& inbox) {
  pthread_setname_np(pthread_self(), "modelc queue");
  while (true) {
    std::unique_lock lock(inbox->mutex);
    inbox->changed.wait(lock, [&] { return inbox->is_closed || !inbox->tasks.empty(); });
    if (inbox->tasks.empty()) return;
    auto [task, done] = std::move(inbox->tasks.front());
    inbox->tasks.pop_front();
    lock.unlock();
    done->Fulfil(std::move(task));
  }
}

}  // namespace modelc
