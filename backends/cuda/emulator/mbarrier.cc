#include "backends/cuda/emulator/mbarrier.h"

#include <cstdlib>

#include "runtime/text.h"

namespace modelc::cuda::emulator {

Mbarrier::Mbarrier(SharedMemory& memory, uint32_t number, uint32_t count,
                   const Event& initialisation)
    : memory_(memory),
      number_(number),
      expected_arrivals_(count),
      pending_arrivals_(count),
      initialisation_(initialisation) {}

std::string Mbarrier::Describe() const {
  return Format("phase %d lacks %d of %d arrivals, and its transaction count is %d bytes", phase_,
                pending_arrivals_, expected_arrivals_, pending_bytes_);
}

Misuse Mbarrier::CheckInitialised(int warp, int lane) const {
  if (memory_.ordering().Precedes(initialisation_, warp, lane)) return std::nullopt;
  return "race: another thread initialised the mbarrier, with no barrier since";
}

Misuse Mbarrier::CheckInPhase(int warp, int lane) const {
  if (phase_ == 0 || (observation_ && memory_.ordering().Precedes(*observation_, warp, lane)))
    return std::nullopt;
  return Format(
      "this counts towards phase %d of the mbarrier, but no wait for phase %d comes first", phase_,
      phase_ - 1);
}

Misuse Mbarrier::CheckFenced(int warp, int lane) const {
  const Ordering& ordering = memory_.ordering();
  if (ordering.IsFenced(initialisation_, warp, lane) ||
      (initialisation_fence_ && ordering.Precedes(*initialisation_fence_, warp, lane))) {
    return std::nullopt;
  }
  return "missing proxy fence: no fence.mbarrier_init or fence.proxy.async comes between the "
         "mbarrier's initialisation and this";
}

void Mbarrier::FenceInitialisation(int warp, LaneMask lanes) {
  if (initialisation_fence_ || initialisation_.warp != static_cast<uint32_t>(warp) ||
      !(initialisation_.lanes & lanes)) {
    return;
  }
  initialisation_fence_ = memory_.ordering().Mark(warp, *LanesOf{initialisation_.lanes});
}

void Mbarrier::Release(int warp, LaneMask lanes) {
  memory_.ordering().Release(warp, lanes, arrivals_);
}

Misuse Mbarrier::Arrive(int64_t count) {
  if (count < 1 || count > pending_arrivals_)
    return Format("the mbarrier cannot take %d more arrivals: %s", count, Describe());
  pending_arrivals_ -= count;
  CompleteIfDue();
  return std::nullopt;
}

Misuse Mbarrier::ExpectBytes(int64_t bytes) {
  // On a GPU, the copy might have been slower than the arrivals, and the phase have ended early.
  if (pending_arrivals_ == 0 && pending_bytes_ < 0)
    return "the bytes are expected only after their copy and the phase's last arrival";
  return AddBytes(bytes);
}

Misuse Mbarrier::DeliverBytes(int64_t bytes) { return AddBytes(-bytes); }

Misuse Mbarrier::AddBytes(int64_t bytes) {
  pending_bytes_ += bytes;
  if (std::abs(pending_bytes_) > kLargestCount)
    return Format("the mbarrier's transaction count of %d does not fit 20 bits", pending_bytes_);
  CompleteIfDue();
  return std::nullopt;
}

void Mbarrier::CompleteIfDue() {
  if (pending_arrivals_ != 0 || pending_bytes_ != 0) return;
  ++phase_;
  pending_arrivals_ = expected_arrivals_;
  observation_.reset();
  completed_arrivals_ = arrivals_;
  completed_copies_.swap(copies_);  // CheckInPhase has made sure that the former were observed.
}

void Mbarrier::Observe(int warp, LaneMask lanes) {
  if (phase_ == 0) return;
  if (!observation_) {
    observation_ = memory_.ordering().Signal(number_, completed_arrivals_);
    for (const SharedAccess& copy : completed_copies_) memory_.CompleteWrite(copy, *observation_);
    completed_copies_.clear();
  }
  memory_.ordering().Acquire(warp, lanes, completed_arrivals_);
}

}  // namespace modelc::cuda::emulator
