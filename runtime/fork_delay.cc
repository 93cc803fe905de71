#include "runtime/fork_delay.h"

#include <pthread.h>

namespace modelc {
namespace {

// Delays read and a fork writes. A fork that waits goes before new delays, so it cannot starve.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kUnlocked;
thread_local int own_delays = 0;

// A thread that forks within its own delay, as a driver may to start a program, waits for nothing.
void BeforeFork() {
  if (own_delays == 0) pthread_rwlock_wrlock(&gate);
}

void InParent() {
  if (own_delays == 0) pthread_rwlock_unlock(&gate);
}

void InChild() {
  gate = kUnlocked;
  if (own_delays > 0) pthread_rwlock_rdlock(&gate);
}

[[gnu::constructor]] void WatchForks() { pthread_atfork(BeforeFork, InParent, InChild); }

}  // namespace

ForkDelay::ForkDelay() {
  if (own_delays++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkDelay::~ForkDelay() {
  if (--own_delays == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace modelc
