#include "python/pjrt/allocator.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <new>
#include <thread>

#include "absl/strings/str_format.h"
#include "runtime/fork.h"
#include "runtime/fork_delay.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// In the host's memory, the heap serves smaller requests well.
constexpr int64_t kLeastHostBlock = 128 << 10;
constexpr std::align_val_t kAlignment{format::kBufferAlignment};
constexpr int64_t kBlockMultiple = 256;
constexpr int64_t kBytesAbovePeak = 64 << 20;
constexpr size_t kMostIdleBlocks = 4096;
// A block goes back once it has waited this long, or the whole device has for kLongestPause.
constexpr std::chrono::seconds kLongestIdle(10), kLongestPause(2);
constexpr std::chrono::milliseconds kSweepInterval(500);
constexpr int64_t kWorthTrimming = 16 << 20;

}  // namespace

Allocator::~Allocator() {
  const std::lock_guard lock(lock_->mutex);
  lock_->allocator_lives = false;
}

absl::StatusOr<Allocation> Allocator::Allocate(int64_t bytes, bool briefly) {
  std::unique_lock lock(lock_->mutex);
  if (statistics_.limit && bytes > *statistics_.limit - statistics_.in_use) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the device is out of memory: %.1f MB are needed, and %.1f of its %.1f MB are in use",
        bytes / 1e6, statistics_.in_use / 1e6, *statistics_.limit / 1e6));
  }
  while (idle_.size() > kMostIdleBlocks) ReleaseOldest();
  Block block;
  char* address = nullptr;
  if (is_host_ && bytes < kLeastHostBlock) {
    address = static_cast<char*>(operator new(bytes, kAlignment));
  } else {
    ASSIGN_OR_RETURN(block, TakeBlock(format::AlignUp(bytes + !bytes, kBlockMultiple), briefly));
    address = block.memory.get();
  }
  statistics_.in_use += bytes;
  statistics_.peak = std::max(statistics_.peak, statistics_.in_use);
  statistics_.largest = std::max(statistics_.largest, bytes);
  ++statistics_.allocations;
  runs_ += briefly;
  last_used_ = Clock::now();
  lock.unlock();

  auto free = [this, bytes, briefly, block = std::move(block)](char* address) mutable {
    const std::lock_guard lock(lock_->mutex);
    statistics_.in_use -= bytes;
    runs_ -= briefly;
    last_used_ = Clock::now();
    if (block.memory == nullptr) {
      operator delete(address, kAlignment);
      freed_to_heap_ += bytes;
    } else {
      statistics_.idle += block.bytes;
      block.freed = last_used_;
      idle_.push_back(std::move(block));
    }
    if (!idle_.empty() || freed_to_heap_ >= kWorthTrimming) StartSweeping();
  };
  return Allocation(address, std::move(free));
}

void Allocator::StartSweeping() {
  if (sweeping_at_depth_ == ForkDepth()) return;
  auto sweep = [this, shared = lock_] {
    pthread_setname_np(pthread_self(), "modelc sweeper");
    while (true) {
      std::this_thread::sleep_for(kSweepInterval);
      const ForkDelay delay;
      const std::lock_guard lock(shared->mutex);
      if (!shared->allocator_lives || !Sweep()) return;
    }
  };
  try {
    std::thread(sweep).detach();
    sweeping_at_depth_ = ForkDepth();
  } catch (const std::exception&) {
    while (!idle_.empty()) ReleaseOldest();  // Nothing would do so later.
  }
}

bool Allocator::Sweep() {
  const Clock::time_point now = Clock::now();
  const bool has_paused = runs_ == 0 && now - last_used_ > kLongestPause;
  while (!idle_.empty() && (has_paused || now - idle_.front().freed > kLongestIdle)) {
    ReleaseOldest();
  }
  if (!has_paused) return true;
  if (std::exchange(freed_to_heap_, 0) >= kWorthTrimming) malloc_trim(0);
  sweeping_at_depth_.reset();
  return false;
}

absl::StatusOr<Allocator::Block> Allocator::TakeBlock(int64_t bytes, bool briefly) {
  auto best = idle_.rend();
  for (auto block = idle_.rbegin(); block != idle_.rend(); ++block) {
    if (block->bytes == bytes) {
      best = block;
      break;
    }
    if (briefly && block->bytes > bytes && (best == idle_.rend() || block->bytes < best->bytes)) {
      best = block;
    }
  }
  if (best != idle_.rend()) {
    Block block = std::move(*best);
    idle_.erase(std::next(best).base());
    statistics_.idle -= block.bytes;
    return block;
  }

  while (!idle_.empty() &&
         statistics_.in_use + statistics_.idle - statistics_.peak > kBytesAbovePeak - bytes) {
    ReleaseOldest();
  }
  absl::StatusOr<DeviceMemory> memory = device_.Allocate(bytes);
  if (absl::IsResourceExhausted(memory.status()) && !idle_.empty()) {
    while (!idle_.empty()) ReleaseOldest();
    memory = device_.Allocate(bytes);
  }
  RETURN_IF_ERROR(memory.status());
  return Block{*std::move(memory), bytes};
}

void Allocator::ReleaseOldest() {
  statistics_.idle -= idle_.front().bytes;
  idle_.pop_front();
}

Allocator::Statistics Allocator::statistics() const {
  const std::lock_guard lock(lock_->mutex);
  return statistics_;
}

void Allocator::ResetPeak() {
  const std::lock_guard lock(lock_->mutex);
  statistics_.peak = statistics_.in_use;
}

}  // namespace modelc::pjrt
