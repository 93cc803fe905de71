#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "runtime/fork.h"

namespace modelc {
namespace {

// Long enough to bridge the gap between two kernels, since waking a sleeper costs far more.
constexpr std::chrono::microseconds kSpinTime(500);
constexpr int kSpinsPerYield = 64;
constexpr int64_t kMaxChunks = 1 << 30;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // Most cores take no time over `yield`.
#endif
}

// Returns the word once it differs from `old`. Spins, then sleeps.
uint32_t WaitForChange(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (const uint32_t now = word.load(); now != old) return now;
      Pause();
    }
    std::this_thread::yield();  // With more threads than cores, another may need this one.
  } while (std::chrono::steady_clock::now() < deadline);
  word.wait(old);
  return word.load();
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads), fork_depth_(ForkDepth()) {
  absl::Cleanup stop_on_failure = [this] { Stop(); };
  Start();
  std::move(stop_on_failure).Cancel();
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Start() {
  for (int self = 1; self < threads(); ++self) workers_.emplace_back([this, self] { Work(self); });
}

bool ThreadPool::ForgetWorkersOfParent() {
  if (fork_depth_ == ForkDepth()) return false;
  fork_depth_ = ForkDepth();
  // Joining one would wait for ever, and destroying it without would end the process.
  for (std::thread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  return true;
}

void ThreadPool::Stop() {
  ForgetWorkersOfParent();
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(int64_t count, int64_t grain, Body body) {
  try {
    if (ForgetWorkersOfParent()) Start();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The threads that there are take over the shares of the others.
  }
  grain *= count / grain / kMaxChunks + 1;
  const int64_t chunks = (count + grain - 1) / grain;
  if (chunks <= 1 || workers_.empty()) {
    if (count > 0) body(0, count);
    return;
  }
  const Loop loop{body, count, grain};
  loop_ = &loop;
  unfinished_ = chunks;
  auto boundary = [&](int64_t thread) -> uint32_t {
    return (chunks * thread + threads() - 1) / threads();
  };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].range.store({boundary(thread), boundary(thread + 1)},
                                std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();
  RunChunks(0);
  for (uint32_t left = unfinished_; left != 0;) left = WaitForChange(unfinished_, left);
}

void ThreadPool::Work(int self) {
  pthread_setname_np(pthread_self(), "modelc worker");
  for (uint32_t seen = 0;;) {
    seen = WaitForChange(generation_, seen);
    if (stopping_) return;
    RunChunks(self);
  }
}

void ThreadPool::RunChunks(int self) {
  uint32_t finished = 0;
  for (int distance = 0; distance < threads(); ++distance) {
    std::atomic<Range>& share = shares_[(self + distance) % threads()].range;
    for (Range left = share.load(); left.begin < left.end;) {
      // Taking a fraction keeps claims few, and the last ones small enough to even out.
      const uint32_t size = (left.end - left.begin + 3) / 4;
      const uint32_t begin = distance == 0 ? left.begin : left.end - size;
      const Range rest = distance == 0 ? Range{begin + size, left.end} : Range{left.begin, begin};
      if (!share.compare_exchange_weak(left, rest)) continue;
      loop_->body(begin * loop_->grain, std::min((begin + size) * loop_->grain, loop_->count));
      finished += size;
      left = share.load();
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

}  // namespace modelc
