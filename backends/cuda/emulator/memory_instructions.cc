// Loads, stores and asynchronous copies.

#include <algorithm>
#include <cstring>

#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"

namespace modelc::cuda::emulator {
namespace {

// What the inactive lanes of a load read, so that its loop needs no branch.
alignas(kCellSize) constexpr char kZeros[kCellSize] = {};

[[gnu::always_inline]] inline bool LocateLoad(Warp& warp, const Instruction& instruction,
                                              MemoryAccess& access) {
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, instruction.results, instruction.offsets[0], access);
  if (!Locate(warp, instruction, access)) return false;
  for (const int lane : LanesOf{~access.lanes}) access.pointers[lane] = const_cast<char*>(kZeros);
  return true;
}

template <typename Element, typename Register>
[[gnu::always_inline]] inline bool Load(Warp& warp, const Instruction& instruction,
                                        LaneMask active) {
  MemoryAccess access(Access::kRead, instruction.space, active, instruction.size);
  if (!LocateLoad(warp, instruction, access)) return false;
  for (int i = 0; i < instruction.results; ++i) {
    Register values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      Element element;
      std::memcpy(&element, access.pointers[lane] + i * sizeof(Element), sizeof(Element));
      values[lane] = element;  // NOLINT(bugprone-signed-char-misuse): it is meant to extend.
    }
    Commit(warp, instruction.slots[i], values, active);
  }
  return true;
}

// A matrix product's commonest load, as transposes of four lanes by four words.
[[gnu::always_inline]] inline bool LoadFourWords(Warp& warp, const Instruction& instruction,
                                                 LaneMask active) {
  MemoryAccess access(Access::kRead, instruction.space, active, instruction.size);
  if (!LocateLoad(warp, instruction, access)) return false;
  using Four = uint32_t __attribute__((ext_vector_type(4)));
  using Eight = uint32_t __attribute__((ext_vector_type(8)));
  uint32_t values[4][kLanes];
  for (int lane = 0; lane < kLanes; lane += 8) {
    Eight rows[4];
    for (int i = 0; i < 4; ++i) {
      Four low, high;
      std::memcpy(&low, access.pointers[lane + i], sizeof(low));
      std::memcpy(&high, access.pointers[lane + i + 4], sizeof(high));
      rows[i] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
    }
    for (int round = 0; round < 2; ++round) {
      const Eight a = rows[0], b = rows[1], c = rows[2], e = rows[3];
      rows[0] = __builtin_shufflevector(a, c, 0, 8, 1, 9, 4, 12, 5, 13);
      rows[1] = __builtin_shufflevector(a, c, 2, 10, 3, 11, 6, 14, 7, 15);
      rows[2] = __builtin_shufflevector(b, e, 0, 8, 1, 9, 4, 12, 5, 13);
      rows[3] = __builtin_shufflevector(b, e, 2, 10, 3, 11, 6, 14, 7, 15);
    }
    for (int i = 0; i < 4; ++i) std::memcpy(&values[i][lane], &rows[i], sizeof(Eight));
  }
  for (int i = 0; i < 4; ++i) Commit(warp, instruction.slots[i], values[i], active);
  return true;
}

template <typename Element, typename Register>
[[gnu::always_inline]] inline bool Store(Warp& warp, const Instruction& instruction,
                                         LaneMask active) {
  MemoryAccess access(Access::kWrite, instruction.space, active, instruction.size);
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, 0, instruction.offsets[0], access);
  if (!Locate(warp, instruction, access)) return false;
  for (int i = 1, end = instruction.slot_count; i < end; ++i) {
    const Register* values = warp.Lanes<Register>(instruction.slots[i]);
    for (const int lane : LanesOf{active}) {
      const Element element = values[lane];
      std::memcpy(access.pointers[lane] + (i - 1) * sizeof(Element), &element, sizeof(Element));
    }
  }
  return true;
}

// Takes what ld and st share, and gives the number of elements.
int TakeAccess(Decoder& d, Type type) {
  d.TakeOneOf({"weak", "volatile", "relaxed", "acquire", "release"});
  d.TakeOneOf({"cta", "gpu", "sys"});
  d.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.TakeOneOf({"L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  const int count = 1 << (1 + d.TakeOneOf({"v2", "v4"}));
  d.AccessesMemory(d.TakeSpace(), count * type.width() / 8);
  return count;
}

void TakePrefetchSize(Decoder& d) { d.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"}); }

// Calls `define` with values of the element's type and of the lanes of the registers from `first`
// on.
template <typename Define>
void WithElement(Decoder& d, Type type, int first, int count, Define define) {
  const int wide = LowBits(d.instruction().wide >> first, count);
  if (wide != 0 && wide != (1 << count) - 1) return d.Unsupported("registers of mixed widths");
  const auto with_register = [&]<typename T>(T) {
    wide ? define(T{}, uint64_t{}) : define(T{}, Lane<T>{});
  };
  type.width() == 8 ? with_register(uint8_t{}) : WithBits(d, type, with_register);
}

void DefineLd(Decoder& d) {
  const Type type = d.TakeType();
  const int count = TakeAccess(d, type);
  if (d.instruction().space == Space::kGlobal) d.Take("nc");
  TakePrefetchSize(d);
  d.Results(type, count, Decoder::kOrWider);
  d.Address(d.instruction().space);
  WithElement(d, type, 0, count, [&]<typename T, typename Register>(T, Register) {
    d.instruction().handler =
        count == 4 && sizeof(T) == 4 && sizeof(Register) == 4 ? Vectorised<LoadFourWords>()
        : type.kind == Type::kSigned ? Vectorised<Load<std::make_signed_t<T>, Register>>()
                                     : Vectorised<Load<T, Register>>();
  });
}

void DefineSt(Decoder& d) {
  const Type type = d.TakeType();
  const int count = TakeAccess(d, type);
  const Space space = d.instruction().space;
  if (space == Space::kParameter || space == Space::kConstant)
    return d.Unsupported("stores to this state space");
  d.Address(space);
  d.Sources(type, count, Decoder::kOrWider);
  WithElement(d, type, 1, count, [&]<typename T, typename Register>(T, Register) {
    d.instruction().handler = Vectorised<Store<T, Register>>();
  });
}

// What the third source of cp.async is.
enum SourceLimit { kSourceSize, kIgnoreSource, kUseSource };

// The bytes land at once, but shared memory lets nobody touch them until they have been waited for.
[[gnu::always_inline]] inline bool CopyAsync(Warp& warp, const Instruction& instruction,
                                             LaneMask active) {
  const uint32_t size = instruction.size;
  const uint32_t* limits = warp.Lanes(instruction.slots[2]);
  uint32_t sizes[kLanes];
  LaneMask reading = 0, excessive = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    sizes[lane] = instruction.mode == kSourceSize                           ? limits[lane]
                  : (limits[lane] != 0) == (instruction.mode == kUseSource) ? size
                                                                            : 0;
    reading |= LaneMask{sizes[lane] != 0} << lane;
    excessive |= LaneMask{sizes[lane] > size} << lane;
  }
  if (excessive & active)
    return warp.Fail(instruction, *LanesOf{excessive & active},
                     "the source's size exceeds the copy's");
  MemoryAccess to(Access::kAsyncWrite, Space::kShared, active, size);
  MemoryAccess from(Access::kRead, Space::kGlobal, reading & active, size);
  from.partial_sizes = sizes;
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, 0, instruction.offsets[0], to);
  ReadAddresses(warp, instruction, 1, instruction.offsets[1], from);
  if (!Locate(warp, instruction, from) || !Locate(warp, instruction, to)) return false;
  for (const int lane : LanesOf{active}) {
    if (sizes[lane] == kCellSize) {
      std::memcpy(to.pointers[lane], from.pointers[lane], kCellSize);
      continue;
    }
    std::memset(to.pointers[lane], 0, size);
    if (sizes[lane] != 0) std::memcpy(to.pointers[lane], from.pointers[lane], sizes[lane]);
  }
  return true;
}

bool CommitGroup(Warp& warp, const Instruction&, LaneMask active) {
  for (const int lane : LanesOf{active}) ++warp.committed_groups[lane];
  return true;
}

// The mode is how many of the latest groups may stay in flight.
bool WaitGroup(Warp& warp, const Instruction& instruction, LaneMask active) {
  for (AsyncCopy& copy : warp.copies) {
    LaneMask done = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      done |= LaneMask{warp.committed_groups[lane] - copy.groups[lane] > instruction.mode} << lane;
    }
    done &= active & copy.target.lanes;
    warp.block->shared.CompleteWrite(copy.target, done);
    copy.target.lanes &= ~done;
  }
  std::erase_if(warp.copies, [](const AsyncCopy& copy) { return copy.target.lanes == 0; });
  return true;
}

bool WaitAll(Warp& warp, const Instruction& instruction, LaneMask active) {
  return CommitGroup(warp, instruction, active) && WaitGroup(warp, instruction, active);
}

void DefineCopy(Decoder& d) {
  const int cache = d.TakeOneOf({"ca", "cg"});
  if (cache < 0 || d.TakeSpace() != Space::kShared || d.TakeSpace() != Space::kGlobal)
    return d.Unsupported();
  TakePrefetchSize(d);
  d.Address(Space::kShared, 0);
  d.Address(Space::kGlobal, 1);
  const uint64_t size = d.Integer();
  if (size != 16 && (cache == 1 || (size != 4 && size != 8)))
    return d.Malformed("it cannot copy that many bytes");
  d.AccessesMemory(Space::kShared, size);
  if (!d.HasOperand()) {
    d.Constant(size);
  } else if (d.RegisterBits(0) == 1) {
    d.instruction().mode = d.NegatableSource() ? kUseSource : kIgnoreSource;
  } else {
    d.Source(kB32);
  }
  d.instruction().handler = Vectorised<CopyAsync>();
}

void DefineCp(Decoder& d) {
  d.Require("async");
  if (d.Take("bulk")) {
    DefineBulkCopy(d);
  } else if (d.Take("mbarrier")) {
    DefineCopyArrival(d);
  } else if (d.Take("commit_group")) {
    d.instruction().handler = CommitGroup;
  } else if (d.Take("wait_all")) {
    d.instruction().handler = WaitAll;
  } else if (d.Take("wait_group")) {
    d.instruction().mode = d.Integer();
    d.instruction().handler = WaitGroup;
  } else {
    DefineCopy(d);
  }
}

}  // namespace

Definitions MemoryDefinitions() { return {{"cp", DefineCp}, {"ld", DefineLd}, {"st", DefineSt}}; }

}  // namespace modelc::cuda::emulator
