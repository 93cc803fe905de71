// atom and red.

#include <atomic>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"

namespace modelc::cuda::emulator {
namespace {

// The lane function takes the old value, the sources, and whether the memory is shared.
template <typename T>
bool Update(Warp& warp, const Instruction& instruction, LaneMask active) {
  const int address = instruction.results;
  MemoryAccess access(Access::kAtomic, instruction.space, active, sizeof(T));
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, address, instruction.offsets[0], access);
  if (!Locate(warp, instruction, access)) return false;
  for (const int lane : LanesOf{active}) {
    const uint64_t b = warp.Get(instruction, address + 1, lane),
                   c = warp.Get(instruction, instruction.slot_count - 1, lane);
    const bool shared =
        access.space == Space::kShared || access.addresses[lane] - kSharedWindow < kWindowSize;
    std::atomic_ref<T> memory(*reinterpret_cast<T*>(access.pointers[lane]));
    T old = memory.load();
    while (!memory.compare_exchange_weak(old, (*instruction.lane_function)({old, b, c, shared}))) {
    }
    if (instruction.results != 0) warp.Set(instruction, 0, lane, old);
  }
  return true;
}

// In global memory, f32 sums flush subnormals.
uint64_t AddFloats(Type type, const LaneValues& v) {
  const auto flushed = [&](uint64_t bits) {
    return type == kF32 && !v[3] ? FlushSubnormal(bits, type) : bits;
  };
  uint64_t result = 0;
  for (int shift = 0; shift < type.width(); shift += type.bits) {
    result |= flushed(Narrow(
                  Widen(flushed(v[0] >> shift), type) + Widen(flushed(v[1] >> shift), type), type))
              << shift;
  }
  return result;
}

enum Operation {
  kAdd,
  kCompareAndSwap,
  kExchange,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement
};

uint64_t Combine(Operation operation, Type type, const LaneValues& v) {
  const __int128 old = Extend(v[0], type), b = Extend(v[1], type);
  switch (operation) {
    case kAdd:
      return type.is_float() ? AddFloats(type, v) : old + b;
    case kCompareAndSwap:
      return old == b ? v[2] : old;
    case kExchange:
      return b;
    case kMin:
      return old < b ? old : b;
    case kMax:
      return old > b ? old : b;
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kIncrement:
      return old >= b ? 0 : old + 1;
    case kDecrement:
      return old == 0 || old > b ? b : old - 1;
  }
  return 0;
}

void DefineAtomic(Decoder& d) {
  d.TakeOneOf({"relaxed", "acquire", "release", "acq_rel"});
  d.TakeOneOf({"cta", "gpu", "sys"});
  const int operation =
      d.TakeOneOf({"add", "cas", "exch", "min", "max", "and", "or", "xor", "inc", "dec"});
  const Type type = d.TakeType();
  if (type.is_float() && type.bits == 16) d.Require("noftz");
  const Space space = d.TakeSpace();
  if (operation < 0 || (!type.is_integer() && operation != kAdd) ||
      (space != Space::kGeneric && space != Space::kGlobal && space != Space::kShared)) {
    return d.Unsupported();
  }
  d.AccessesMemory(space, type.width() / 8);
  if (d.opcode() == "atom") d.Result(type);
  d.Address(space);
  d.Source(type);
  if (operation == kCompareAndSwap) d.Source(type);
  d.PerLane(
      [=](const LaneValues& v) { return Combine(static_cast<Operation>(operation), type, v); });
  WithBits(d, type, [&]<typename T>(T) { d.instruction().handler = Update<T>; });
}

}  // namespace

Definitions AtomicDefinitions() { return {{"atom", DefineAtomic}, {"red", DefineAtomic}}; }

}  // namespace modelc::cuda::emulator
