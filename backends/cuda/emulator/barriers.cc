#include "backends/cuda/emulator/barriers.h"

#include <algorithm>
#include <bit>

#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

enum BarrierSource { kNumber, kThreadCount, kPredicate };

Slot SlotOf(const Instruction& barrier, BarrierSource source) {
  return barrier.slots[barrier.results + source];
}

BarrierMode ModeOf(const Instruction& barrier) { return std::bit_cast<BarrierMode>(barrier.mode); }

uint32_t ValueOf(const Warp& warp, const Path& path, BarrierSource source) {
  return warp.Lanes(SlotOf(warp.InstructionOf(path), source))[*LanesOf{path.lanes}];
}

bool IsAtOneBarrier(const Warp& warp) {
  return warp.live != 0 && std::ranges::all_of(warp.paths, [&](const Path& path) {
           return path.state == Path::kAtBarrier &&
                  ValueOf(warp, path, kNumber) == ValueOf(warp, warp.paths[0], kNumber);
         });
}

bool CheckAligned(const Warp& warp) {
  const Instruction* first = nullptr;
  for (const Path& path : warp.paths) {
    if (path.state != Path::kAtBarrier) continue;
    const Instruction& barrier = warp.InstructionOf(path);
    if (!ModeOf(barrier).aligned) continue;
    if (first) {
      return warp.Fail(
          barrier, *LanesOf{path.lanes},
          Format("divergent barrier: others of its warp wait at line %d", first->line));
    }
    first = &barrier;
  }
  return true;
}

void GoOn(Warp& warp) {
  for (Path& path : warp.paths) path = {path.pc + 1, path.lanes};
  ++warp.block->progress;
}

}  // namespace

void Barriers::StartBlock() {
  for (Barrier& barrier : barriers_) barrier.arrived = barrier.waiting = 0;
  waiting_ = 0;
}

bool Barriers::Advance() {
  uint32_t live = 0;
  for (Warp& warp : warps_) {
    live |= uint32_t{warp.live != 0} << warp.index;
    if (waiting_ >> warp.index & 1) continue;
    if (!CheckAligned(warp)) return false;
    if (IsAtOneBarrier(warp) && !Arrive(warp, ValueOf(warp, warp.paths[0], kNumber))) return false;
  }
  for (Barrier& barrier : barriers_) {
    if (barrier.thread_count == 0 && barrier.arrived != 0 && barrier.arrived == live)
      Complete(barrier);
  }
  return true;
}

bool Barriers::Arrive(Warp& warp, uint32_t number) {
  const Path& path = warp.paths[0];
  const Instruction& instruction = warp.InstructionOf(path);
  const uint32_t thread_count = ValueOf(warp, path, kThreadCount), own = 1u << warp.index;
  const bool only_arrives = ModeOf(instruction).only_arrives;
  auto fail = [&](const std::string& why) {
    return warp.Fail(instruction, *LanesOf{path.lanes}, why);
  };
  if (number >= barriers_.size()) return fail(Format("there is no barrier %d", number));
  if (thread_count % kLanes != 0 || (only_arrives && thread_count == 0))
    return fail(Format("a count of %d threads is not one or more whole warps", thread_count));
  Barrier& barrier = barriers_[number];
  if (barrier.arrived & own)
    return fail("the warp has already arrived, and the barrier is not complete");
  if (barrier.arrived != 0 && barrier.thread_count != thread_count)
    return fail("other warps gave the barrier another thread count");
  barrier.thread_count = thread_count;
  barrier.arrived |= own;
  if (only_arrives) {
    warp.block->shared.ordering().Release(warp.index, kAllLanes, barrier.clock);
    GoOn(warp);
  } else {
    barrier.waiting |= own;
    waiting_ |= own;
  }
  if (std::popcount(barrier.arrived) * uint32_t{kLanes} == thread_count) Complete(barrier);
  return true;
}

void Barriers::Complete(Barrier& barrier) {
  const uint32_t members = barrier.waiting;
  SharedMemory& memory = warps_[0].block->shared;
  if (barrier.thread_count == 0 || static_cast<size_t>(std::popcount(members)) == warps_.size()) {
    memory.SynchroniseBlock();
  } else {
    for (const int warp : LanesOf{members})
      memory.ordering().Release(warp, kAllLanes, barrier.clock);
    for (const int warp : LanesOf{members})
      memory.ordering().Acquire(warp, kAllLanes, barrier.clock);
  }
  Reduce(members);
  for (const int warp : LanesOf{members}) GoOn(warps_[warp]);
  waiting_ &= ~members;
  barrier = {};
}

void Barriers::Reduce(uint32_t members) {
  auto for_each_reduction = [&](auto visit) {
    for (const int index : LanesOf{members}) {
      for (const Path& path : warps_[index].paths) {
        const Instruction& barrier = warps_[index].InstructionOf(path);
        if (barrier.results != 0) visit(warps_[index], barrier, path.lanes);
      }
    }
  };
  uint32_t arrivals = 0, votes = 0;
  for_each_reduction([&](const Warp& warp, const Instruction& barrier, LaneMask lanes) {
    const LaneMask holds = warp.TrueLanes(SlotOf(barrier, kPredicate));
    arrivals += std::popcount(lanes);
    votes += std::popcount(lanes & (ModeOf(barrier).negated ? ~holds : holds));
  });
  for_each_reduction([&](const Warp& warp, const Instruction& barrier, LaneMask lanes) {
    const BarrierReduction reduction = ModeOf(barrier).reduction;
    const uint32_t result = reduction == BarrierReduction::kCount ? votes
                            : reduction == BarrierReduction::kAll ? votes == arrivals
                                                                  : votes != 0;
    for (const int lane : LanesOf{lanes}) warp.Set(barrier, 0, lane, result);
  });
}

}  // namespace modelc::cuda::emulator
