#include "python/pjrt/backlog.h"

#include <pthread.h>

namespace modelc::pjrt {
namespace {

// A device may always have one run waiting behind the one that it is doing, so that it never idles
// for Python. It may have more only while their results are small.
constexpr int kRunsAlwaysAllowed = 2, kMostRuns = 32;
constexpr int64_t kMostBytes = 64 << 20;

}  // namespace

Backlog& Backlog::OfProcess() {
  static Backlog& backlog = *[] {
    auto before_fork = [] {
      OfProcess().mutex_.lock();
      OfProcess().WaitForAll();
    };
    auto after_fork = [] { OfProcess().mutex_.unlock(); };
    pthread_atfork(before_fork, after_fork, after_fork);
    return new Backlog();
  }();
  return backlog;
}

Backlog::Turn Backlog::WaitForTurn(const Device& device) {
  Turn turn(mutex_);
  while (const std::shared_ptr<HostEvent> oldest = FirstInTheWay(device)) {
    turn.unlock();
    oldest->Wait().IgnoreError();
    turn.lock();
  }
  runs_.reserve(runs_.size() + 1);  // So that Add cannot fail.
  return turn;
}

std::shared_ptr<HostEvent> Backlog::FirstInTheWay(const Device& device) {
  std::erase_if(runs_, [](const Run& run) { return run.done->IsReady(); });
  const Run* oldest = nullptr;
  int count = 0;
  int64_t bytes = 0;
  for (const Run& run : runs_) {
    if (run.device != &device) continue;
    if (oldest == nullptr) oldest = &run;
    ++count;
    bytes += run.bytes;
  }
  const bool has_room = count < kRunsAlwaysAllowed || (count < kMostRuns && bytes < kMostBytes);
  return has_room ? nullptr : oldest->done;
}

void Backlog::Add(const Device& device, std::shared_ptr<HostEvent> done, int64_t bytes) {
  runs_.push_back({&device, std::move(done), bytes});
}

void Backlog::WaitForAll() {
  for (const Run& run : runs_) run.done->Wait().IgnoreError();
  runs_.clear();
}

}  // namespace modelc::pjrt
