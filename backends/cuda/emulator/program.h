// A kernel in the form that is executed: each instruction is a function that acts on a whole warp.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_PROGRAM_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_PROGRAM_H_

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/emulator/allocation.h"
#include "backends/cuda/emulator/syntax.h"

namespace modelc::cuda::emulator {

inline constexpr int kLanes = 32;
inline constexpr int kGroupWarps = 4;
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

// The lanes of a mask, for a range-based loop.
struct LanesOf {
  LaneMask mask;

  LanesOf begin() const { return *this; }
  LanesOf end() const { return {0}; }
  int operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const LanesOf&) const = default;
};

// A register is 32 lanes of 64 bits (two rows) or, if it is narrower, of 32 bits, whose excess bits
// mean nothing. A predicate's lanes are 0 or 1. Literals are spread over rows of the same form.
struct alignas(64) Row {
  uint32_t lanes[kLanes];
};

// Where an operand is: a byte offset into the warp's registers or, with kConstantSlot set, into the
// program's constants. Until registers are assigned, a register's slot is twice its number.
using Slot = uint32_t;
inline constexpr Slot kConstantSlot = 1;

// Shared addresses begin here, so that a null pointer is out of bounds.
inline constexpr uint32_t kSharedBase = 1024;

struct Warp;
struct Instruction;

// Acts for the lanes of `active`, and returns false after reporting a fault. A result may share its
// register with a source, so it reads every source before it writes.
using Handler = bool (*)(Warp& warp, const Instruction& instruction, LaneMask active);

// What one lane computes from its sources, for instructions too rare to deserve vector code.
using LaneValues = std::array<uint64_t, 4>;
using LaneResult = unsigned __int128;
using LaneFunction = std::function<LaneResult(const LaneValues&)>;

enum class Control : uint8_t {
  kNone,
  kLabel,
  kBranch,
  kIndexedBranch,
  kExit,
  kBarrier,      // Its sources are the barrier's number, the thread count or 0, and a predicate.
  kWarpBarrier,  // This one and the next wait for the lanes that their last source names.
  kCollective,
  kWholeWarp,
  kPoll,  // Tests for something that another thread does.
};

enum class BarrierReduction : uint8_t { kNone, kCount, kAll, kAny };

struct BarrierMode {
  BarrierReduction reduction;
  bool aligned;
  bool negated;
  bool only_arrives;
};

struct Instruction {
  Handler handler = nullptr;
  Slot* slots = nullptr;  // Results, then sources.
  Control control = Control::kNone;
  bool guarded = false;
  bool guard_negated = false;
  Space space = Space::kGeneric;
  Slot guard = 0;
  uint8_t results = 0;
  uint8_t size = 0;  // The bytes that a lane accesses.
  uint16_t slot_count = 0;
  uint16_t wide = 0;        // Which of the first 16 slots have 64-bit lanes.
  uint32_t mode = 0;        // The handler's own, or a branch's target.
  int32_t offsets[3] = {};  // Added to its addresses.
  int32_t traffic = -1;     // Its place among the memory instructions.
  int32_t line = 0;
  const LaneFunction* lane_function = nullptr;
};

// What is seldom needed of an instruction.
struct Annotation {
  // What it is to product_registers.h. A product is a wgmma, whose `a` may be in registers.
  enum Role : uint8_t { kOther, kCopy, kProduct, kProductOfRegisters };

  std::string text;
  std::vector<uint32_t> targets;
  std::unique_ptr<LaneFunction> lane_function;
  uint32_t rank = 0;  // Of two paths of a warp, the one at the lower rank runs first.
  bool in_loop = false;
  Role role = kOther;
  // If it touches registers that wgmma uses: their numbers among those, and its own handler.
  std::vector<uint32_t> watched_results, watched_sources;
  Handler unwatched = nullptr;
};

struct SpecialRegister {
  enum Kind { kThread, kBlockSize, kBlock, kGridSize, kLane, kWarp, kLaneMask, kDynamicSharedSize };

  Kind kind;
  int variant;  // The dimension; for a lane mask, 1 for lower lanes + 2 for its own + 4 for higher.
  Slot slot;
};

struct Program {
  std::vector<Instruction> instructions;  // The last one exits.
  std::vector<Annotation> annotations;
  std::vector<Slot> slots;
  std::vector<Row> constants;
  std::vector<SpecialRegister> special_registers;
  std::vector<uint32_t> memory_instructions;

  uint32_t register_rows = 0;
  uint32_t lasting_rows = 0;  // Only the first so many can be read before they are written.
  uint32_t product_registers = 0;
  // The registers that a thread starts with, or 0 if the kernel leaves that to the assembler.
  uint32_t register_limit = 0;
  std::vector<uint32_t> parameter_offsets;
  uint32_t parameter_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_offset = 0;
  uint32_t narrowest_shared_access = kCellSize;
  int64_t estimated_steps = 0;  // Of one warp.
  std::optional<std::array<uint32_t, 3>> max_threads, required_threads;
  std::shared_ptr<Allocation> module_data;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_PROGRAM_H_
