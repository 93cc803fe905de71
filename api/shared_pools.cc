#include "api/shared_pools.h"

#include <map>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "runtime/fork_delay.h"
#include "runtime/host_device.h"

namespace modelc::api {

std::shared_ptr<SharedPools> SharedPools::OfSize(int threads) {
  const ForkDelay delay;
  static std::mutex mutex;
  static auto& by_size = *new std::map<int, std::weak_ptr<SharedPools>>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<SharedPools> pools = by_size[threads].lock();
  if (pools == nullptr) {
    pools = std::make_shared<SharedPools>(threads);
    by_size[threads] = pools;
  }
  return pools;
}

absl::StatusOr<std::unique_ptr<ThreadPool>> SharedPools::Take() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  if (!idle_.empty()) {
    std::unique_ptr<ThreadPool> pool = std::move(idle_.back());
    idle_.pop_back();
    return pool;
  }
  const DefaultFloatEnvironment inherited_by_workers;
  try {
    return std::make_unique<ThreadPool>(threads_);
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start ", threads_, " threads: ", error.what()));
  }
}

void SharedPools::GiveBack(std::unique_ptr<ThreadPool> pool) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(pool));
}

}  // namespace modelc::api
