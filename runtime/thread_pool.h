// Runs the items of one loop on several threads, with a hand-over cheap enough to do per kernel.
//
// Each thread owns an equal run of the items, so that it meets the same rows in consecutive kernels
// and finds them in its cache. A thread that finishes early takes items from the others' ends.

#ifndef MODELC_RUNTIME_THREAD_POOL_H_
#define MODELC_RUNTIME_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace modelc {

class ThreadPool {
 public:
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end)>;

  // `threads` counts the caller. Workers inherit the floating-point environment of this thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls `body` on ranges that together cover [0, count) once, and waits for them. Ranges begin at
  // multiples of `grain`. Only one thread may call it at a time. It allocates nothing, unless it is
  // the first call in a forked child, which starts the workers again.
  void ParallelFor(int64_t count, int64_t grain, Body body);

 private:
  // The chunks that one thread has left, packed so that both ends change in one atomic step.
  struct Range {
    uint32_t begin, end;
  };
  struct alignas(128) Share {
    std::atomic<Range> range = Range{0, 0};
  };
  struct Loop {
    Body body;
    int64_t count, grain;
  };

  void Start();
  // In a forked child the workers are gone. This forgets them, and returns whether it did.
  bool ForgetWorkersOfParent();
  void Work(int self);
  void RunChunks(int self);
  void Stop();

  std::vector<Share> shares_;
  int fork_depth_;
  // Read only after claiming a chunk, because the loop cannot end while a chunk is unfinished.
  const Loop* loop_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<uint32_t> generation_ = 0;
  alignas(128) std::atomic<uint32_t> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_THREAD_POOL_H_
