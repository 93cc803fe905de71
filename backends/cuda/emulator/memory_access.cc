#include "backends/cuda/emulator/memory_access.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "backends/cuda/emulator/lanes.h"
#include "backends/cuda/emulator/traffic.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

// One instruction's access to each space in turn.
class Locator {
 public:
  Locator(Warp& warp, const Instruction& instruction, MemoryAccess& access)
      : warp_(warp), block_(*warp.block), instruction_(instruction), access_(access) {}

  [[gnu::always_inline]] bool Locate() {
    switch (access_.space) {
      case Space::kShared:
        return InShared(access_.lanes, kSharedBase);
      case Space::kGlobal:
      case Space::kConstant:
        return InGlobal(access_.lanes);
      case Space::kLocal:
        return InLocal(access_.lanes, 0);
      case Space::kParameter:
        return InParameters(access_.lanes, 0);
      case Space::kGeneric:
        break;
    }
    const LaneMask shared = InWindow(kSharedWindow), local = InWindow(kLocalWindow);
    const LaneMask parameters = IsRead(access_.kind) ? InWindow(kParameterWindow) : 0;
    const LaneMask global = access_.lanes & ~shared & ~local & ~parameters;
    return (!shared || InShared(shared, kSharedWindow + kSharedBase)) &&
           (!local || InLocal(local, kLocalWindow)) && (!global || InGlobal(global)) &&
           (!parameters || InParameters(parameters, kParameterWindow));
  }

 private:
  [[gnu::cold, gnu::noinline]] bool Fail(int lane, const char* space,
                                         const std::string& what) const {
    const bool reads = IsRead(access_.kind);
    return warp_.Fail(instruction_, lane,
                      Format("%s %d bytes at %s address %#x: %s", reads ? "reading" : "writing",
                             Size(lane), space, access_.addresses[lane], what));
  }

  uint32_t Size(int lane) const {
    return access_.partial_sizes ? access_.partial_sizes[lane] : access_.size;
  }

  LaneMask InWindow(uint64_t window) const {
    LaneMask lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes |= LaneMask{access_.addresses[lane] - window < kWindowSize} << lane;
    }
    return lanes & access_.lanes;
  }

  // The lanes whose access is misaligned or not within [base, base + size).
  [[gnu::always_inline]] LaneMask Strays(uint64_t base, uint64_t size) const {
    if (size < access_.size) return kAllLanes;
    const uint64_t last = size - access_.size, low_bits = access_.size - 1;
    uint64_t any = 0;
    for (const uint64_t address : access_.addresses) {
      any |= (address & low_bits) | ((address - base) | (last - (address - base))) >> 63;
    }
    if (any == 0) return 0;
    LaneMask strays = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint64_t address = access_.addresses[lane];
      strays |= LaneMask{(address & low_bits) != 0 || address - base > last} << lane;
    }
    return strays;
  }

  [[gnu::always_inline]] bool CheckBounds(LaneMask lanes, const char* space, uint64_t base,
                                          uint64_t size) const {
    const LaneMask strays = lanes & Strays(base, size);
    if (strays == 0) return true;
    const int lane = *LanesOf{strays};
    if (access_.addresses[lane] % access_.size != 0) return Fail(lane, space, "misaligned");
    return Fail(lane, space, OutOfBounds(base, size));
  }

  [[gnu::cold, gnu::noinline]] static std::string OutOfBounds(uint64_t base, uint64_t size) {
    return Format("out of bounds of the %d bytes at %#x", size, base);
  }

  [[gnu::always_inline]] bool InShared(LaneMask lanes, uint64_t base) {
    SharedMemory& memory = block_.shared;
    if (!CheckBounds(lanes, "shared", base, memory.size())) return false;
    SharedAccess shared;
    shared.kind = access_.kind;
    shared.issuer = 0;
    shared.warp = warp_.index;
    shared.lanes = lanes;
    shared.size = access_.size;
    shared.line = instruction_.line;
    for (int lane = 0; lane < kLanes; ++lane) shared.offsets[lane] = access_.addresses[lane] - base;
    const bool reads = IsRead(access_.kind);
    if (const std::optional<Hazard> hazard = reads ? memory.Read(shared) : memory.Write(shared)) {
      return Fail(hazard->lane, "shared", hazard->description);
    }
    char* const data = memory.data();
    if (lanes == kAllLanes) {
      for (int lane = 0; lane < kLanes; ++lane)
        access_.pointers[lane] = data + shared.offsets[lane];
    } else {
      for (const int lane : LanesOf{lanes}) access_.pointers[lane] = data + shared.offsets[lane];
    }
    if (access_.kind == Access::kAsyncWrite)
      warp_.copies.push_back({shared, warp_.committed_groups});
    if (access_.kind == Access::kGroupRead)
      warp_.group.reads.push_back({shared, warp_.group.committed});
    if (!block_.traffic.empty()) {
      CountWavefronts(shared.offsets, lanes, access_.size, block_.traffic[instruction_.traffic]);
    }
    return true;
  }

  // The allocation that holds `address`, or else the one before it, or null.
  Allocation* Find(uint64_t address) const {
    for (const std::shared_ptr<Allocation>& known : block_.known_allocations) {
      if (address - known->address() < known->size()) return known.get();
    }
    std::shared_ptr<Allocation> found = address - kModuleData < kWindowSize
                                            ? block_.program.module_data
                                            : block_.global.Nearest(address);
    if (!found) return nullptr;
    return block_.known_allocations.emplace_back(std::move(found)).get();
  }

  [[gnu::always_inline]] bool InGlobal(LaneMask lanes) {
    for (LaneMask left = lanes; left != 0;) {
      const int first = *LanesOf{left};
      const uint64_t address = access_.addresses[first];
      if (address % access_.size != 0) return Fail(first, "global", "misaligned");
      Allocation* allocation = Find(address);
      if (!allocation) return Fail(first, "global", "out of bounds of every allocation");
      if (!allocation->Holds(address, Size(first))) {
        return Fail(first, "global", OutOfBounds(allocation->address(), allocation->size()));
      }
      const LaneMask here =
          (left & ~Strays(allocation->address(), allocation->size())) | 1u << first;
      if (!InAllocation(here, *allocation)) return false;
      left &= ~here;
    }
    if (!block_.traffic.empty() && access_.space != Space::kConstant) {
      uint32_t sizes[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) sizes[lane] = Size(lane);
      CountSectors(access_.addresses, sizes, lanes, block_.traffic[instruction_.traffic]);
    }
    return true;
  }

  [[gnu::always_inline]] bool InAllocation(LaneMask lanes, Allocation& allocation) {
    const uint64_t base = allocation.address();
    char* const data = allocation.data();
    const bool writes = access_.kind == Access::kWrite;
    for (const int lane : LanesOf{lanes}) {
      const uint64_t offset = access_.addresses[lane] - base;
      access_.pointers[lane] = data + offset;
      if (writes) {
        allocation.MarkWritten(offset, access_.size);
      } else if (!allocation.IsWritten(offset, Size(lane))) [[unlikely]] {
        return Fail(lane, "global", "uninitialised read");
      }
    }
    return true;
  }

  bool InLocal(LaneMask lanes, uint64_t base) {
    const uint32_t size = block_.program.local_bytes;
    if (!CheckBounds(lanes, "local", base, size)) return false;
    for (const int lane : LanesOf{lanes}) {
      const uint64_t offset = lane * size + (access_.addresses[lane] - base);
      access_.pointers[lane] = &warp_.local[offset];
      if (access_.kind == Access::kWrite) {
        std::memset(&warp_.local_written[offset], 1, access_.size);
      } else if (std::memchr(&warp_.local_written[offset], 0, access_.size)) {
        return Fail(lane, "local", "uninitialised read");
      }
    }
    return true;
  }

  bool InParameters(LaneMask lanes, uint64_t base) {
    if (!CheckBounds(lanes, "parameter", base, block_.parameters.size())) return false;
    for (const int lane : LanesOf{lanes}) {
      // The decoder refuses stores to parameters.
      access_.pointers[lane] =
          const_cast<char*>(&block_.parameters[access_.addresses[lane] - base]);
    }
    return true;
  }

  Warp& warp_;
  Block& block_;
  const Instruction& instruction_;
  MemoryAccess& access_;
};

[[gnu::always_inline]] inline bool LocateInline(Warp& warp, const Instruction& instruction,
                                                MemoryAccess& access) {
  return Locator(warp, instruction, access).Locate();
}

}  // namespace

bool Locate(Warp& warp, const Instruction& instruction, MemoryAccess& access) {
  return Vectorised<LocateInline>()(warp, instruction, access);
}

}  // namespace modelc::cuda::emulator
