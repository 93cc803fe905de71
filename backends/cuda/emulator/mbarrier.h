// A barrier in shared memory, which counts arrivals and the bytes of bulk copies.
//
// A phase completes when no arrival is pending and every expected byte has come. Copies deliver
// their bytes at once here, but shared memory holds them until a thread has seen the phase
// complete.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_MBARRIER_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_MBARRIER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/emulator/shared_memory.h"

namespace modelc::cuda::emulator {

// What a kernel did wrong, if anything.
using Misuse = std::optional<std::string>;

class Mbarrier {
 public:
  static constexpr int64_t kLargestCount = (1 << 20) - 1;

  // `number` tells it from the block's others.
  Mbarrier(SharedMemory& memory, uint32_t number, uint32_t count, const Event& initialisation);

  uint32_t number() const { return number_; }
  uint64_t phase() const { return phase_; }
  bool HasUnseenCopies() const { return !copies_.empty() || !completed_copies_.empty(); }
  std::string Describe() const;

  // Each use by a thread begins with the first, and one that counts towards the current phase with
  // the second as well. A bulk copy needs all three.
  Misuse CheckInitialised(int warp, int lane) const;
  Misuse CheckInPhase(int warp, int lane) const;
  Misuse CheckFenced(int warp, int lane) const;
  // fence.mbarrier_init
  void FenceInitialisation(int warp, LaneMask lanes);

  // Those that wait for the current phase come after what these lanes have done.
  void Release(int warp, LaneMask lanes);
  Misuse Arrive(int64_t count);
  Misuse ExpectBytes(int64_t bytes);
  Misuse DeliverBytes(int64_t bytes);
  // The current phase completes this asynchronous write.
  void Track(const SharedAccess& copy) { copies_.push_back(copy); }
  // These lanes have seen that the phase before the current one is complete.
  void Observe(int warp, LaneMask lanes);

 private:
  Misuse AddBytes(int64_t bytes);
  void CompleteIfDue();

  SharedMemory& memory_;
  uint32_t number_;
  int64_t expected_arrivals_, pending_arrivals_, pending_bytes_ = 0;
  uint64_t phase_ = 0;
  Event initialisation_;
  std::optional<Event> initialisation_fence_;
  std::optional<Event> observation_;  // The first, of the phase before the current one.
  Clock arrivals_, completed_arrivals_;
  std::vector<SharedAccess> copies_, completed_copies_;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_MBARRIER_H_
