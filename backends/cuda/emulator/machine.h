// The state that instructions act on: one block and its warps. A host thread reuses it from block
// to block.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_MACHINE_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_MACHINE_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/cuda/emulator/counters.h"
#include "backends/cuda/emulator/global_memory.h"
#include "backends/cuda/emulator/mbarrier.h"
#include "backends/cuda/emulator/program.h"
#include "backends/cuda/emulator/shared_memory.h"

namespace modelc::cuda::emulator {

struct Fault {
  const Instruction* instruction = nullptr;
  int thread = 0;
  std::string description;
};

struct Block {
  const Program& program;
  const GlobalMemory& global;
  const std::vector<char>& parameters;
  SharedMemory shared;
  std::vector<std::shared_ptr<Allocation>> known_allocations;  // Spares the lock of `global`.
  std::vector<Traffic> traffic;                                // Empty unless it is wanted.
  int64_t warp_instructions = 0;
  int64_t mma_instructions = 0;
  Fault fault;
  const Warp* warps = nullptr;
  int warp_count = 0;
  std::map<uint32_t, Mbarrier> mbarriers;  // By their offsets in shared memory.
  uint32_t mbarriers_made = 0;
  int64_t spare_registers = 0;  // What setmaxnreg has given up, for each lane of a warp.
  // Counts whatever may let a polling thread go on.
  uint64_t progress = 0;
};

// Lanes of a warp that are at the same instruction.
struct Path {
  enum State { kRunnable, kAwaitingLanes, kAtBarrier, kPolling };

  uint32_t pc;
  LaneMask lanes;
  State state = kRunnable;
};

struct AsyncCopy {
  SharedAccess target;                  // Its lanes are those still in flight.
  std::array<uint32_t, kLanes> groups;  // How many groups each lane had committed before.
};

struct GroupRead {
  SharedAccess source;
  uint32_t group;  // How many groups of products the warp had committed before.
};

struct BulkRead {
  SharedAccess source;
  uint32_t group;  // How many bulk groups its thread had committed before.
};

// Of a register that wgmma uses. Times are the number of wgmma.fence instructions before.
struct ProductRegister {
  uint32_t written_at = 0, read_at = 0;
  uint32_t group = 0;  // Of its latest product, counted from 1.
  uint32_t sums = 0;   // How many registers that product's sums take, or 0 if this was in its `a`.
};

// A warp's part in wgmma and setmaxnreg, which the four warps of a warp group execute together.
struct GroupState {
  // Sums up the instructions so far, to compare with the other three warps.
  void Trace(const Instruction& instruction, uint64_t operand = 0) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    trace = (trace * kOdd + reinterpret_cast<uintptr_t>(&instruction)) * kOdd + operand;
    last = &instruction;
  }

  std::vector<GroupRead> reads;
  std::vector<ProductRegister> registers;
  uint32_t fences = 0, committed = 0, completed = 0;
  uint32_t register_limit = 0;
  std::vector<Event> limit_changes;
  uint64_t trace = 0;
  const Instruction* last = nullptr;
};

// Left by a handler whose thread waits for another. The thread runs again after the other warps.
struct Poll {
  const Instruction* instruction = nullptr;
  int lane = 0;
  std::optional<uint32_t> mbarrier;  // Its offset. Without one, the thread waits for registers.
};

struct Warp {
  // `T` is uint32_t or uint64_t.
  template <typename T = uint32_t>
  T* Lanes(Slot slot) const {
    return reinterpret_cast<T*>(banks[slot & kConstantSlot] + (slot & ~kConstantSlot));
  }

  uint64_t Get(const Instruction& instruction, int operand, int lane) const {
    const Slot slot = instruction.slots[operand];
    return instruction.wide >> operand & 1 ? Lanes<uint64_t>(slot)[lane] : Lanes(slot)[lane];
  }

  void Set(const Instruction& instruction, int operand, int lane, uint64_t value) const {
    if (instruction.wide >> operand & 1) {
      Lanes<uint64_t>(instruction.slots[operand])[lane] = value;
    } else {
      Lanes(instruction.slots[operand])[lane] = value;
    }
  }

  LaneMask TrueLanes(Slot predicate) const {
    using Words = uint32_t __attribute__((ext_vector_type(kLanes), aligned(alignof(Row))));
    using Bits = bool __attribute__((ext_vector_type(kLanes)));
    const Bits bits =
        __builtin_convertvector(*reinterpret_cast<const Words*>(Lanes(predicate)), Bits);
    return __builtin_bit_cast(LaneMask, bits);
  }

  const Instruction& InstructionOf(const Path& path) const {
    return block->program.instructions[path.pc];
  }

  // Returns false, for a handler to pass on.
  bool Fail(const Instruction& instruction, int lane, std::string description) const {
    block->fault = {&instruction, index * kLanes + lane, std::move(description)};
    return false;
  }

  char* banks[2] = {};  // Registers, then constants.
  Block* block = nullptr;
  int index = 0;
  LaneMask live = 0;
  std::vector<Path> paths;
  std::vector<char> local, local_written;  // Lane after lane.
  std::vector<AsyncCopy> copies;
  std::array<uint32_t, kLanes> committed_groups = {};
  std::vector<BulkRead> bulk_reads;
  std::array<uint32_t, kLanes> committed_bulk_groups = {};
  GroupState group;
  Poll poll;
  bool polled = false;  // Whether the latest instruction left `poll`.
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_MACHINE_H_
