#include "python/pjrt/allocator.h"

#include <algorithm>
#include <new>

#include "absl/strings/str_format.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// In the host's memory, the heap serves smaller requests well.
constexpr int64_t kLeastHostBlock = 128 << 10;
constexpr std::align_val_t kAlignment{format::kBufferAlignment};
constexpr int64_t kBlockMultiple = 256;
constexpr int64_t kBytesAbovePeak = 64 << 20;
constexpr size_t kMostIdleBlocks = 4096;
constexpr std::chrono::seconds kLongestIdle(10);

}  // namespace

absl::StatusOr<Allocation> Allocator::Allocate(int64_t bytes, bool briefly) {
  std::unique_lock lock(mutex_);
  if (statistics_.limit && bytes > *statistics_.limit - statistics_.in_use) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the device is out of memory: %.1f MB are needed, and %.1f of its %.1f MB are in use",
        bytes / 1e6, statistics_.in_use / 1e6, *statistics_.limit / 1e6));
  }
  while (!idle_.empty() &&
         (idle_.size() > kMostIdleBlocks || Clock::now() - idle_.front().freed > kLongestIdle)) {
    ReleaseOldest();
  }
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
  lock.unlock();

  return Allocation(address, [this, bytes, block = std::move(block)](char* address) mutable {
    const std::lock_guard lock(mutex_);
    statistics_.in_use -= bytes;
    if (block.memory == nullptr) return operator delete(address, kAlignment);
    statistics_.idle += block.bytes;
    block.freed = Clock::now();
    idle_.push_back(std::move(block));
  });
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
  const std::lock_guard lock(mutex_);
  return statistics_;
}

void Allocator::ResetPeak() {
  const std::lock_guard lock(mutex_);
  statistics_.peak = statistics_.in_use;
}

}  // namespace modelc::pjrt
