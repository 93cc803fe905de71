// Places the blocks whose sizes depend on data, as a run goes.
//
// Each block gets the lowest free offset in a range that has no end. The heap's memory backs the
// start of that range, and a block that reaches beyond it *spills* into memory of its own. After a
// run that spilled, the heap grows to what that run would have needed. Offsets do not depend on how
// large the heap is, so the same run then allocates nothing.

#ifndef MODELC_RUNTIME_BLOCK_HEAP_H_
#define MODELC_RUNTIME_BLOCK_HEAP_H_

#include <vector>

#include "runtime/growing_memory.h"

namespace modelc {

class BlockHeap {
 public:
  // Blocks are numbered from 0 to `blocks` - 1.
  BlockHeap(const Model& model, size_t blocks, WaitForQueue wait);

  // Forgets the blocks of the run before.
  void Begin();
  // A block that is placed already loses its contents.
  absl::StatusOr<DeviceAddress> Place(uint32_t block, uint64_t bytes);
  void Release(uint32_t block);
  // The destination takes over the source's memory, and gives up its own.
  void Move(uint32_t source, uint32_t destination);
  absl::Status End();
  // Frees the spills that no block is using.
  absl::Status FreeSpares();

  // No queued work may be using what these free.
  void FreeSpills();
  void Free();

 private:
  struct Placed {
    uint32_t block;
    uint64_t offset, bytes;
    GrowingMemory spill;  // Empty if the block is in the heap's own memory.
  };

  absl::StatusOr<GrowingMemory> Spill(uint64_t bytes);

  const Model& model_;
  WaitForQueue wait_;
  GrowingMemory memory_;
  std::vector<Placed> placed_;         // By offset. An empty block is not among them.
  std::vector<GrowingMemory> spares_;  // The spills of blocks that were released.
  uint64_t needed_ = 0;                // The end of the highest block of this run.
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_BLOCK_HEAP_H_
