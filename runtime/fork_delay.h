// Keeps other threads from forking in the middle of work that takes locks of the whole process.
//
// A child has only the thread that forked, so a lock that another one held is never released there.
// LLVM, MLIR and lld have such locks, and so has every static object while it is being initialised.

#ifndef MODELC_RUNTIME_FORK_DELAY_H_
#define MODELC_RUNTIME_FORK_DELAY_H_

namespace modelc {

// While any of these lives, a fork by another thread waits. A thread may nest them. It must not
// wait for Python's GIL meanwhile, since a thread that forks holds that.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ~ForkDelay();
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_FORK_DELAY_H_
