// Instructions by which the lanes of a warp exchange registers.

#include <algorithm>

#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

// What a lane gets from one that does not take part is undefined. This is a NaN.
constexpr uint32_t kAbsent = 0xffffffff;

template <ShuffleMode kMode>
[[gnu::always_inline]] inline bool Shuffle(Warp& warp, const Instruction& instruction,
                                           LaneMask active) {
  const uint32_t* values = warp.Lanes(instruction.slots[2]);
  const uint32_t* distances = warp.Lanes(instruction.slots[3]);
  const uint32_t* bounds = warp.Lanes(instruction.slots[4]);
  const uint32_t* members = warp.Lanes(instruction.slots[5]);
  uint32_t sources[kLanes], in_range[kLanes], results[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    const int b = distances[lane] % kLanes, clamp = bounds[lane] % kLanes,
              segment = (bounds[lane] >> 8) % kLanes;
    const int first = lane & segment, limit = first | (clamp & ~segment);
    const int source = kMode == kUp          ? lane - b
                       : kMode == kDown      ? lane + b
                       : kMode == kButterfly ? lane ^ b
                                             : first | (b & ~segment);
    in_range[lane] = kMode == kUp ? source >= limit : source <= limit;
    sources[lane] = in_range[lane] ? source : lane;
  }
  for (int lane = 0; lane < kLanes; ++lane) results[lane] = values[sources[lane]];
  for (int lane = 0; lane < kLanes; ++lane) {
    results[lane] = (active & members[lane]) >> sources[lane] & 1 ? results[lane] : kAbsent;
  }
  Commit(warp, instruction.slots[0], results, active);
  Commit(warp, instruction.slots[1], in_range, active);
  return true;
}

void DefineShfl(Decoder& d) {
  d.Require("sync");
  d.Require("b32");
  const Handler handlers[] = {Vectorised<Shuffle<kUp>>(), Vectorised<Shuffle<kDown>>(),
                              Vectorised<Shuffle<kButterfly>>(), Vectorised<Shuffle<kIndex>>()};
  const int mode = d.TakeOneOf({"up", "down", "bfly", "idx"});
  if (mode < 0) return d.Unsupported();
  d.ResultAndPredicate(kB32);
  for (int i = 0; i < 4; ++i) d.Source(kB32);
  d.instruction().control = Control::kCollective;
  d.instruction().handler = handlers[mode];
}

enum VoteMode { kAll, kAny, kUniform, kBallot, kNegated = 4 };

bool Vote(Warp& warp, const Instruction& instruction, LaneMask active) {
  const LaneMask holds =
      warp.TrueLanes(instruction.slots[1]) ^ (instruction.mode & kNegated ? kAllLanes : 0);
  for (const int lane : LanesOf{active}) {
    const LaneMask members = warp.Lanes(instruction.slots[2])[lane] & active,
                   ayes = holds & members;
    const uint32_t results[] = {ayes == members, ayes != 0, ayes == members || ayes == 0, ayes};
    warp.Set(instruction, 0, lane, results[instruction.mode % kNegated]);
  }
  return true;
}

void DefineVote(Decoder& d) {
  d.Require("sync");
  const int mode = d.TakeOneOf({"all", "any", "uni", "ballot"});
  if (mode < 0) return d.Unsupported();
  d.Require(mode == kBallot ? "b32" : "pred");
  d.Result(mode == kBallot ? kB32 : kPred);
  d.instruction().mode = mode + (d.NegatableSource() ? kNegated : 0);
  d.Source(kB32);
  d.instruction().control = Control::kCollective;
  d.instruction().handler = Vote;
}

bool Reduce(Warp& warp, const Instruction& instruction, LaneMask active) {
  const uint32_t* values = warp.Lanes(instruction.slots[1]);
  const uint32_t* masks = warp.Lanes(instruction.slots[2]);
  uint32_t results[kLanes] = {};
  for (LaneMask left = active; left != 0;) {
    const int first = *LanesOf{left};
    const LaneMask members = masks[first] & left;
    uint32_t result = values[first];
    for (const int lane : LanesOf{members & (members - 1)})
      result = (*instruction.lane_function)({result, values[lane]});
    for (const int lane : LanesOf{members}) results[lane] = result;
    left &= ~members;
  }
  Commit(warp, instruction.slots[0], results, active);
  return true;
}

void DefineRedux(Decoder& d) {
  d.Require("sync");
  const int operation = d.TakeOneOf({"add", "min", "max", "and", "or", "xor"});
  const Type type = d.TakeType();
  if (operation < 0 || !type.is_integer()) return d.Unsupported();
  d.Result(kB32);
  d.Source(kB32);
  d.Source(kB32);
  d.PerLane([=](const LaneValues& v) {
    const __int128 a = Extend(v[0], type), b = Extend(v[1], type);
    return std::array{a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[operation];
  });
  d.instruction().control = Control::kCollective;
  d.instruction().handler = Reduce;
}

// The manual promises only that the same mask elects the same lane. This is the first.
bool Elect(Warp& warp, const Instruction& instruction, LaneMask active) {
  for (const int lane : LanesOf{active}) {
    const int leader = *LanesOf{warp.Lanes(instruction.slots[2])[lane] & active};
    warp.Set(instruction, 0, lane, leader);
    warp.Set(instruction, 1, lane, lane == leader);
  }
  return true;
}

void DefineElect(Decoder& d) {
  d.Require("sync");
  d.ResultAndPredicate(kB32);
  d.Source(kB32);
  d.instruction().control = Control::kCollective;
  d.instruction().handler = Elect;
}

void DefineActivemask(Decoder& d) {
  d.Require("b32");
  d.Result(kB32);
  d.instruction().handler = [](Warp& warp, const Instruction& instruction, LaneMask active) {
    for (const int lane : LanesOf{active}) warp.Set(instruction, 0, lane, active);
    return true;
  };
}

}  // namespace

Definitions WarpDefinitions() {
  return {
      {"activemask", DefineActivemask},
      {"elect", DefineElect},
      {"redux", DefineRedux},
      {"shfl", DefineShfl},
      {"vote", DefineVote},
  };
}

}  // namespace modelc::cuda::emulator
