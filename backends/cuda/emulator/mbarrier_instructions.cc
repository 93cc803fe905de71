// mbarrier, and cp.async.mbarrier.arrive. The state that an arrival returns is the phase's number.

#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

constexpr uint32_t kBytes = sizeof(uint64_t);

// The address is the first source.
uint64_t SharedAddress(const Warp& warp, const Instruction& instruction, int lane) {
  return AddressOf(warp, instruction, instruction.results, instruction.offsets[0], lane) -
         (instruction.space == Space::kGeneric ? kSharedWindow : 0);
}

uint64_t SecondSource(const Warp& warp, const Instruction& instruction, int lane) {
  return warp.Get(instruction, instruction.results + 1, lane);
}

// Calls `use` with each mbarrier that active lanes name, and with those lanes.
template <typename Use>
bool ForEachMbarrier(Warp& warp, const Instruction& instruction, LaneMask active, Use use) {
  while (active != 0) {
    const uint64_t address = SharedAddress(warp, instruction, *LanesOf{active});
    Mbarrier* mbarrier = nullptr;
    LaneMask lanes = 0;
    for (const int lane : LanesOf{active}) {
      if (SharedAddress(warp, instruction, lane) != address) continue;
      mbarrier = MbarrierAt(warp, instruction, lane, address);
      if (!mbarrier) return false;
      lanes |= 1u << lane;
    }
    if (!use(*mbarrier, address - kSharedBase, lanes)) return false;
    active &= ~lanes;
  }
  return true;
}

bool Initialise(Warp& warp, const Instruction& instruction, LaneMask active) {
  Block& block = *warp.block;
  MemoryAccess access(Access::kMbarrier, instruction.space, active, kBytes);
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, 0, instruction.offsets[0], access);
  AssumeShared(access);
  if (!Locate(warp, instruction, access)) return false;
  for (const int lane : LanesOf{active}) {
    const int64_t count = SecondSource(warp, instruction, lane);
    if (count < 1 || count > Mbarrier::kLargestCount)
      return warp.Fail(instruction, lane, Format("a count of %d is not from 1 to 2^20 - 1", count));
    block.mbarriers.try_emplace(access.addresses[lane] - kSharedBase, block.shared,
                                block.mbarriers_made++, count,
                                block.shared.ordering().Mark(warp.index, lane));
  }
  return true;
}

bool Invalidate(Warp& warp, const Instruction& instruction, LaneMask active) {
  for (const int lane : LanesOf{active}) {
    const uint64_t address = SharedAddress(warp, instruction, lane);
    const Mbarrier* mbarrier = MbarrierAt(warp, instruction, lane, address);
    if (!mbarrier) return false;
    if (mbarrier->HasUnseenCopies())
      return warp.Fail(instruction, lane, "the mbarrier has copies that have not been waited for");
    warp.block->mbarriers.erase(address - kSharedBase);
    warp.block->shared.FreeMbarrier(address - kSharedBase);
  }
  return true;
}

// The second source is the bytes to expect, if any are, and otherwise the number of arrivals.
enum ArrivalMode { kArrives = 1, kExpectsBytes = 2 };

bool Arrive(Warp& warp, const Instruction& instruction, LaneMask active) {
  ++warp.block->progress;
  const bool arrives = instruction.mode & kArrives, expects = instruction.mode & kExpectsBytes;
  return ForEachMbarrier(
      warp, instruction, active, [&](Mbarrier& mbarrier, uint32_t, LaneMask lanes) {
        if (arrives) mbarrier.Release(warp.index, lanes);
        for (const int lane : LanesOf{lanes}) {
          const uint64_t operand = SecondSource(warp, instruction, lane), phase = mbarrier.phase();
          Misuse misuse = mbarrier.CheckInPhase(warp.index, lane);
          if (!misuse && expects) misuse = mbarrier.ExpectBytes(operand);
          if (!misuse && arrives) misuse = mbarrier.Arrive(expects ? 1 : operand);
          if (!Allow(warp, instruction, lane, misuse)) return false;
          if (arrives) warp.Set(instruction, 0, lane, phase);
        }
        return true;
      });
}

// The lanes' copies so far pass to the mbarrier. The mode is whether that counts as an arrival.
bool ArriveAfterCopies(Warp& warp, const Instruction& instruction, LaneMask active) {
  ++warp.block->progress;
  return ForEachMbarrier(
      warp, instruction, active, [&](Mbarrier& mbarrier, uint32_t, LaneMask lanes) {
        for (AsyncCopy& copy : warp.copies) {
          SharedAccess part = copy.target;
          part.lanes &= lanes;
          copy.target.lanes &= ~lanes;
          if (part.lanes != 0) mbarrier.Track(part);
        }
        std::erase_if(warp.copies, [](const AsyncCopy& copy) { return copy.target.lanes == 0; });
        mbarrier.Release(warp.index, lanes);
        for (const int lane : LanesOf{lanes}) {
          Misuse misuse = mbarrier.CheckInPhase(warp.index, lane);
          if (!misuse && instruction.mode) misuse = mbarrier.Arrive(1);
          if (!Allow(warp, instruction, lane, misuse)) return false;
        }
        return true;
      });
}

// The mode is whether the second source is a parity, or else a state.
bool TestPhase(Warp& warp, const Instruction& instruction, LaneMask active) {
  return ForEachMbarrier(
      warp, instruction, active, [&](Mbarrier& mbarrier, uint32_t offset, LaneMask lanes) {
        LaneMask passed = 0;
        for (const int lane : LanesOf{lanes}) {
          const uint64_t wanted = SecondSource(warp, instruction, lane),
                         age = mbarrier.phase() - wanted;
          if (instruction.mode ? wanted > 1 : age > 1) {
            return warp.Fail(instruction, lane,
                             instruction.mode ? "a parity must be 0 or 1"
                                              : "the state is not of this phase or the one before");
          }
          passed |= LaneMask{age % 2 == 1} << lane;
          warp.Set(instruction, 0, lane, age % 2);
        }
        if (passed != 0) mbarrier.Observe(warp.index, passed);
        if (passed != lanes) {
          warp.poll = {&instruction, *LanesOf{lanes & ~passed}, offset};
          warp.polled = true;
        }
        return true;
      });
}

void TakeAddress(Decoder& d) {
  d.Require("b64");
  const Space space = d.TakeSpace();
  if (space != Space::kShared && space != Space::kGeneric) d.Unsupported("this state space here");
  d.AccessesMemory(space, kBytes);
  d.Address(space);
}

void DefineArrive(Decoder& d) {
  const bool expects = d.Take("expect_tx");
  d.Take("release");
  d.Result(kB64);
  TakeAddress(d);
  expects || d.HasOperand() ? d.Source(kB32) : d.Constant(1);
  d.instruction().mode = kArrives | (expects ? kExpectsBytes : 0);
  d.instruction().handler = Arrive;
}

void DefineWait(Decoder& d, bool may_sleep) {
  const bool by_parity = d.Take("parity");
  d.Take("acquire");
  d.Result(kPred);
  TakeAddress(d);
  d.Source(by_parity ? kB32 : kB64);
  if (may_sleep && d.HasOperand()) d.Source(kB32);  // For how long.
  d.instruction().mode = by_parity;
  d.instruction().control = Control::kPoll;
  d.instruction().handler = TestPhase;
}

void DefineMbarrier(Decoder& d) {
  d.TakeOneOf({"cta", "cluster"});  // A cluster is one block here.
  if (d.Take("arrive")) return DefineArrive(d);
  if (const int wait = d.TakeOneOf({"test_wait", "try_wait"}); wait >= 0)
    return DefineWait(d, /*may_sleep=*/wait == 1);
  TakeAddress(d);
  if (d.Take("inval")) {
    d.instruction().handler = Invalidate;
  } else if (d.Take("init")) {
    d.Source(kB32);
    d.instruction().handler = Initialise;
  } else if (d.Take("expect_tx")) {
    d.Take("relaxed");
    d.Source(kB32);
    d.instruction().mode = kExpectsBytes;
    d.instruction().handler = Arrive;
  }
}

}  // namespace

Mbarrier* MbarrierAt(Warp& warp, const Instruction& instruction, int lane, uint64_t address) {
  std::map<uint32_t, Mbarrier>& all = warp.block->mbarriers;
  const auto found = address < kWindowSize ? all.find(address - kSharedBase) : all.end();
  if (found == all.end()) {
    warp.Fail(instruction, lane,
              Format("no mbarrier has been initialised at shared address %#x", address));
    return nullptr;
  }
  Mbarrier& mbarrier = found->second;
  return Allow(warp, instruction, lane, mbarrier.CheckInitialised(warp.index, lane)) ? &mbarrier
                                                                                     : nullptr;
}

void DefineCopyArrival(Decoder& d) {
  d.Require("arrive");
  d.instruction().mode = d.Take("noinc");
  TakeAddress(d);
  d.instruction().handler = ArriveAfterCopies;
}

Definitions MbarrierDefinitions() { return {{"mbarrier", DefineMbarrier}}; }

}  // namespace modelc::cuda::emulator
