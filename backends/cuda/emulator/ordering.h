// Knows which accesses of a block happen before which, with vector clocks.
//
// Time is one counter for the block, which every synchronisation advances. A thread's clock says,
// for each other thread, up to what time it has heard from it. Arriving at a barrier releases the
// thread's clock into the barrier's, and passing the barrier acquires that. For example, if thread
// 0 writes at time 4 and then arrives, those that wait learn "thread 0, before 5", and may read.
//
// Each mbarrier counts as one more thread, which does the asynchronous copies that it tracks.
//
// wgmma and bulk copies go through the async proxy, and see an ordinary write only if a proxy fence
// comes between. So a clock has a second time for each thread, up to which that has been fenced.
//
// A barrier of the whole block starts an *epoch*, and orders everything without touching a clock.
// Kernels that have only such barriers pay nothing for the rest.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_ORDERING_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_ORDERING_H_

#include <cstdint>
#include <vector>

#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

// What some lanes of a warp did at one time. Warps beyond the block's own are mbarriers.
struct Event {
  uint64_t time = 0;
  uint32_t warp = 0;
  LaneMask lanes = 0;
};

// By thread. It is as long as it needs to be, and the rest is 0.
struct Clock {
  void Merge(const Clock& other);
  bool operator==(const Clock&) const = default;

  std::vector<uint64_t> heard, fenced;
};

class Ordering {
 public:
  explicit Ordering(uint32_t warps);

  uint64_t now() const { return now_; }
  uint64_t epoch_start() const { return epoch_start_; }
  bool IsThread(const Event& event) const { return event.warp < views_.size(); }

  // Whether the event, in all of its lanes, happens before what this thread does next.
  bool Precedes(const Event& event, uint32_t warp, int lane) const {
    return event.time < epoch_start_ || UnheardLanes(event, warp, lane) == 0;
  }
  bool PrecedesInSomeLane(const Event& event, uint32_t warp, int lane) const;
  // Whether a proxy fence comes between them too.
  bool IsFenced(const Event& event, uint32_t warp, int lane) const;

  // A quick test, which implies both for every thread. It is what most operands of wgmma pass.
  bool IsSettled(const Event& event) const {
    return event.warp < fenced_warps_.size() && event.time < fenced_warps_[event.warp];
  }

  void Release(uint32_t warp, LaneMask lanes, Clock& into);
  void Acquire(uint32_t warp, LaneMask lanes, const Clock& from);
  // Makes an event of the mbarrier with this number, and releases it.
  Event Signal(uint32_t mbarrier, Clock& into);
  void FenceProxies(uint32_t warp, LaneMask lanes);
  void SynchroniseLanes(uint32_t warp, LaneMask lanes);
  void SynchroniseBlock();
  // An event of this thread that is later than all so far.
  Event Mark(uint32_t warp, int lane) { return {++now_, warp, 1u << lane}; }

 private:
  // Lanes of a warp that have the same clock. Usually that is all of them.
  struct View {
    LaneMask lanes;
    Clock clock;
  };

  const Clock& ClockOf(uint32_t warp, int lane) const;
  LaneMask UnheardLanes(const Event& event, uint32_t warp, int lane) const;
  template <typename Change>
  void ChangeClocks(uint32_t warp, LaneMask lanes, Change change);

  uint64_t now_ = 0, epoch_start_ = 0;
  size_t agents_;                         // Threads and mbarriers.
  std::vector<std::vector<View>> views_;  // By warp.
  std::vector<uint64_t> own_fences_;      // By thread: when it last fenced.
  std::vector<uint64_t> fenced_for_all_;  // As Clock::fenced, at the start of the epoch.
  std::vector<uint64_t> fenced_warps_;    // The least of those, for each warp of threads.
  bool epoch_has_fences_ = false;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_ORDERING_H_
