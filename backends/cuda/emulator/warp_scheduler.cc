#include "backends/cuda/emulator/warp_scheduler.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/emulator/lanes.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

constexpr int kBranchesPerTurn = 1 << 14;

[[gnu::always_inline]] inline LaneMask Enabled(const Warp& warp, const Instruction& instruction,
                                               LaneMask lanes) {
  if (!instruction.guarded) [[likely]]
    return lanes;
  const LaneMask holds = warp.TrueLanes(instruction.guard);
  return lanes & (instruction.guard_negated ? ~holds : holds);
}

// Runs up to the next instruction that the scheduler must see, and returns it, or null on a fault.
[[gnu::always_inline]] inline const Instruction* RunStraight(Warp& warp, const Instruction* first,
                                                             LaneMask lanes) {
  const Instruction* instruction = first;
  for (; instruction->control == Control::kNone; ++instruction) {
    const LaneMask active = Enabled(warp, *instruction, lanes);
    if (active != 0 && !instruction->handler(warp, *instruction, active)) [[unlikely]]
      return nullptr;
  }
  warp.block->warp_instructions += instruction - first;
  return instruction;
}

class Scheduler {
 public:
  explicit Scheduler(Warp& warp) : warp_(warp), program_(warp.block->program) {}

  WarpState Run() {
    for (Path& path : warp_.paths) {
      if (path.state == Path::kPolling) path.state = Path::kRunnable;
    }
    while (TakePath()) {
      if (!RunPath()) return WarpState::kFaulted;
      if (branches_left_ > 0) continue;
      if (starving_ || !TakeStarvedPath()) return WarpState::kYielded;
      return RunPath() ? WarpState::kYielded : WarpState::kFaulted;
    }
    return std::ranges::count(warp_.paths, Path::kPolling, &Path::state) > 0 ? WarpState::kPolling
                                                                             : WarpState::kStopped;
  }

 private:
  uint32_t Rank(uint32_t pc) const { return program_.annotations[pc].rank; }

  // Lanes that wait at the same instruction look again, now that more have come.
  void Park(uint32_t pc, LaneMask lanes, Path::State state = Path::kRunnable) {
    if (lanes == 0) return;
    for (Path& path : warp_.paths) {
      if (path.pc != pc || (path.state == Path::kAtBarrier) != (state == Path::kAtBarrier))
        continue;
      path.lanes |= lanes;
      if (state == Path::kPolling || path.state == Path::kPolling) {
        path.state = Path::kPolling;
      } else if (path.state != state || state == Path::kAwaitingLanes) {
        path.state = Path::kRunnable;
      }
      return;
    }
    warp_.paths.push_back({pc, lanes, state});
  }

  template <typename Before>
  bool Take(Before before) {
    Path* best = nullptr;
    for (Path& path : warp_.paths) {
      if (path.state == Path::kRunnable && (!best || before(Rank(path.pc), Rank(best->pc))))
        best = &path;
    }
    if (!best) return false;
    pc_ = best->pc;
    lanes_ = best->lanes;
    *best = warp_.paths.back();
    warp_.paths.pop_back();
    return true;
  }

  bool TakePath() { return Take(std::less()); }

  // Lanes may spin on a lock that others of their warp hold, so the path that would be last gets a
  // turn.
  bool TakeStarvedPath() {
    starving_ = true;
    branches_left_ = kBranchesPerTurn;
    return Take(std::greater());
  }

  // Runs the current path until it is parked or gone. False on a fault.
  bool RunPath() {
    const Instruction* const code = program_.instructions.data();
    const auto run_straight = Vectorised<RunStraight>();
    while (lanes_ != 0) {
      const Instruction* instruction = run_straight(warp_, code + pc_, lanes_);
      if (!instruction) return false;
      pc_ = instruction - code;
      if (instruction->control == Control::kLabel) {
        ++pc_;
        if (!warp_.paths.empty() && !starving_) Leave(pc_);
        continue;
      }
      const LaneMask active = Enabled(warp_, *instruction, lanes_);
      if (active == 0) {
        ++warp_.block->warp_instructions;
        ++pc_;
        continue;
      }
      Park(pc_ + 1, lanes_ & ~active);
      lanes_ = active;
      if (!Step(*instruction)) return false;
    }
    return true;
  }

  void Leave(uint32_t pc, Path::State state = Path::kRunnable) {
    Park(pc, std::exchange(lanes_, 0), state);
  }

  bool Step(const Instruction& instruction) {
    switch (instruction.control) {
      case Control::kBranch:
        pc_ = instruction.mode;
        if (--branches_left_ <= 0) Leave(pc_);
        break;
      case Control::kIndexedBranch:
        if (!BranchByIndex(instruction)) return false;
        break;
      case Control::kExit:
        warp_.live &= ~std::exchange(lanes_, 0);
        for (Path& path : warp_.paths) {
          if (path.state == Path::kAwaitingLanes) path.state = Path::kRunnable;
        }
        break;
      case Control::kBarrier:
        Leave(pc_, Path::kAtBarrier);
        break;
      case Control::kPoll:
        if (!instruction.handler(warp_, instruction, lanes_)) return false;
        ++pc_;
        if (std::exchange(warp_.polled, false)) Leave(pc_, Path::kPolling);
        break;
      default:
        return Converge(instruction);
    }
    ++warp_.block->warp_instructions;
    return true;
  }

  bool BranchByIndex(const Instruction& instruction) {
    const std::vector<uint32_t>& targets = program_.annotations[pc_].targets;
    for (const int lane : LanesOf{std::exchange(lanes_, 0)}) {
      const uint32_t index = warp_.Lanes(instruction.slots[0])[lane];
      if (index >= targets.size())
        return warp_.Fail(instruction, lane, Format("there is no target %d", index));
      Park(targets[index], 1u << lane);
    }
    --branches_left_;
    return true;
  }

  bool Converge(const Instruction& instruction) {
    LaneMask members = kAllLanes;
    if (instruction.control == Control::kWholeWarp) {
      if (warp_.live != kAllLanes)
        return warp_.Fail(instruction, *LanesOf{lanes_}, "it needs all 32 threads of the warp");
    } else {
      const uint32_t* masks = warp_.Lanes(instruction.slots[instruction.slot_count - 1]);
      members = 0;
      for (const int lane : LanesOf{lanes_}) {
        if (!(masks[lane] >> lane & 1))
          return warp_.Fail(instruction, lane, "the thread is not in its own mask");
        members |= masks[lane] & warp_.live;
      }
    }
    const bool is_barrier = instruction.control == Control::kWarpBarrier;
    LaneMask arrived = lanes_;
    if (is_barrier) {
      for (const Path& path : warp_.paths) arrived |= AtWarpBarrier(path) ? path.lanes : 0;
    }
    if (members & ~arrived) {
      Leave(pc_, Path::kAwaitingLanes);
      return true;
    }
    ++warp_.block->warp_instructions;
    ++pc_;
    if (is_barrier) {
      OrderAccesses(instruction, members);
      return true;
    }
    if (!instruction.handler(warp_, instruction, lanes_)) return false;
    // Unlike a test of an mbarrier, which has a result, it is tried again.
    if (std::exchange(warp_.polled, false)) Leave(pc_ - 1, Path::kPolling);
    return true;
  }

  bool AtWarpBarrier(const Path& path) const {
    return path.state == Path::kAwaitingLanes &&
           program_.instructions[path.pc].control == Control::kWarpBarrier;
  }

  // Lanes may meet at different bar.warp.sync instructions, and one may hold several disjoint
  // meetings.
  void OrderAccesses(const Instruction& instruction, LaneMask members) {
    for (Path& path : warp_.paths) {
      if (AtWarpBarrier(path) && (path.lanes & members)) path = {path.pc + 1, path.lanes};
    }
    for (LaneMask left = lanes_; left != 0;) {
      const LaneMask meeting = warp_.Lanes(instruction.slots[0])[*LanesOf{left}];
      warp_.block->shared.ordering().SynchroniseLanes(warp_.index,
                                                      warp_.live & ~meeting ? meeting : kAllLanes);
      left &= ~meeting;
    }
  }

  Warp& warp_;
  const Program& program_;
  uint32_t pc_ = 0;
  LaneMask lanes_ = 0;
  int branches_left_ = kBranchesPerTurn;
  bool starving_ = false;
};

}  // namespace

WarpState RunWarp(Warp& warp) { return Scheduler(warp).Run(); }

}  // namespace modelc::cuda::emulator
