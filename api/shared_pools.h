// The worker threads that all models of the process share, so that an idle model owns none.

#ifndef MODELC_API_SHARED_POOLS_H_
#define MODELC_API_SHARED_POOLS_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/thread_pool.h"

namespace modelc::api {

// The pools of one size. There are as many as there have been runs at once.
class SharedPools {
 public:
  // They live as long as any model holds this.
  static std::shared_ptr<SharedPools> OfSize(int threads);

  explicit SharedPools(int threads) : threads_(threads) {}

  absl::StatusOr<std::unique_ptr<ThreadPool>> Take();
  void GiveBack(std::unique_ptr<ThreadPool> pool);

 private:
  const int threads_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<ThreadPool>> idle_;
};

}  // namespace modelc::api

#endif  // MODELC_API_SHARED_POOLS_H_
