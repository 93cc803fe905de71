#include "runtime/event.h"

#include <exception>
#include <new>
#include <utility>

namespace modelc {
namespace {

absl::Status OutcomeOf(const Task& task) {
  try {
    try {
      return task();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& exception) {
      return absl::InternalError(exception.what());
    }
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("");  // A status with no message takes no memory.
  }
}

}  // namespace

std::shared_ptr<HostEvent> HostEvent::Finished(absl::Status outcome) {
  auto event = std::make_shared<HostEvent>();
  event->outcome_ = std::move(outcome);
  event->is_set_ = true;
  return event;
}

absl::Status HostEvent::Wait() const {
  if (is_set_) return outcome_;
  if (is_orphan()) {
    return absl::InvalidArgumentError(
        "the run had not finished when this process was forked: wait for it before forking");
  }
  std::unique_lock lock(mutex_);
  was_set_.wait(lock, [this] { return is_set_.load(); });
  return outcome_;
}

void HostEvent::OnReady(Callback callback) {
  if (!IsReady()) {
    const std::lock_guard lock(mutex_);
    if (!is_set_) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  callback(Wait());
}

void HostEvent::Fulfil(Task task) {
  outcome_ = OutcomeOf(task);
  task = nullptr;
  std::vector<Callback> callbacks;
  {
    const std::lock_guard lock(mutex_);
    is_set_ = true;
    callbacks.swap(callbacks_);
  }
  was_set_.notify_all();
  for (const Callback& callback : callbacks) callback(outcome_);
}

}  // namespace modelc
