#include "runtime/block_heap.h"

#include <algorithm>

#include "runtime/status_macros.h"

namespace modelc {

BlockHeap::BlockHeap(const Model& model, size_t blocks, WaitForQueue wait)
    : model_(model), wait_(std::move(wait)) {
  placed_.reserve(blocks);
  spares_.reserve(blocks);  // Release then needs no memory, so it never frees what is in use.
}

void BlockHeap::Begin() {
  FreeSpills();
  needed_ = 0;
}

absl::StatusOr<DeviceAddress> BlockHeap::Place(uint32_t block, uint64_t bytes) {
  Release(block);
  if (bytes == 0) return DeviceAddress{};
  Placed added{.block = block, .offset = 0, .bytes = bytes};
  auto next = placed_.begin();
  for (; next != placed_.end() && next->offset < added.offset + bytes; ++next)
    added.offset = format::AlignUp(next->offset + next->bytes, format::kBufferAlignment);
  if (added.offset + bytes > memory_.capacity()) {
    ASSIGN_OR_RETURN(added.spill, Spill(bytes));
  }
  needed_ = std::max(needed_, added.offset + bytes);
  const Placed& placed = *placed_.insert(next, std::move(added));
  return placed.spill.data() ? placed.spill.data() : memory_.data() + placed.offset;
}

// Fresh memory is slow to touch, so a spare serves if it is not much too large.
absl::StatusOr<GrowingMemory> BlockHeap::Spill(uint64_t bytes) {
  const uint64_t slack = GrowingMemory::SlackFor(model_, bytes);
  const auto spare = std::ranges::find_if(spares_, [&](const GrowingMemory& memory) {
    return bytes <= memory.capacity() && memory.capacity() <= bytes + 4 * slack;
  });
  GrowingMemory spill;
  if (spare != spares_.end()) {
    spill = std::move(*spare);
    spares_.erase(spare);
    return spill;
  }
  RETURN_IF_ERROR(FreeSpares());
  RETURN_IF_ERROR(spill.Replace(model_, bytes, slack));
  return spill;
}

void BlockHeap::Release(uint32_t block) {
  const auto found = std::ranges::find(placed_, block, &Placed::block);
  if (found == placed_.end()) return;
  if (found->spill.data()) spares_.push_back(std::move(found->spill));
  placed_.erase(found);
}

void BlockHeap::Move(uint32_t source, uint32_t destination) {
  Release(destination);
  const auto found = std::ranges::find(placed_, source, &Placed::block);
  if (found != placed_.end()) found->block = destination;
}

absl::Status BlockHeap::End() {
  if (needed_ <= memory_.capacity()) return absl::OkStatus();
  RETURN_IF_ERROR(wait_());
  FreeSpills();
  // If this is refused, the next run spills again.
  memory_.Reserve(model_, needed_).IgnoreError();
  return absl::OkStatus();
}

absl::Status BlockHeap::FreeSpares() {
  if (!spares_.empty()) RETURN_IF_ERROR(wait_());
  spares_.clear();
  return absl::OkStatus();
}

void BlockHeap::FreeSpills() {
  placed_.clear();
  spares_.clear();
}

void BlockHeap::Free() {
  FreeSpills();
  memory_.Free();
}

}  // namespace modelc
