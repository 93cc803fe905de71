// A run of global memory, and the map of the 64-bit address space.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_ALLOCATION_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_ALLOCATION_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace modelc::cuda::emulator {

// Generic addresses. All are far above what a host process maps.
inline constexpr uint64_t kWindowSize = uint64_t{1} << 32;
inline constexpr uint64_t kSharedWindow = uint64_t{0xa0} << 48;
inline constexpr uint64_t kLocalWindow = uint64_t{0xa1} << 48;
inline constexpr uint64_t kParameterWindow = uint64_t{0xa2} << 48;
inline constexpr uint64_t kModuleData = uint64_t{0xb0} << 48;
inline constexpr uint64_t kHeap = uint64_t{0xc0} << 48;

// The widest access. Accesses are aligned to their size, so none straddles two cells.
inline constexpr uint32_t kCellSize = 16;

// The bytes of its cell that an access covers.
inline uint16_t CellBytes(uint64_t offset, uint32_t size) {
  return ((1u << size) - 1) << (offset % kCellSize);
}

class Allocation {
 public:
  // Null if the host has no memory for it.
  static std::shared_ptr<Allocation> Create(uint64_t address, uint64_t size);

  uint64_t address() const { return address_; }
  uint64_t size() const { return size_; }
  char* data() const { return data_.get(); }

  bool Holds(uint64_t address, uint64_t size) const {
    return address - address_ <= size_ && size <= size_ - (address - address_);
  }

  // Of a range within one cell. Blocks on different threads may share a cell.
  bool IsWritten(uint64_t offset, uint32_t size) const {
    const uint16_t bytes = CellBytes(offset, size);
    return (Cell(offset).load(std::memory_order_relaxed) & bytes) == bytes;
  }
  void MarkWritten(uint64_t offset, uint32_t size) {
    if (size == kCellSize) {
      Cell(offset).store(0xffff, std::memory_order_relaxed);
    } else if (!IsWritten(offset, size)) {
      Cell(offset).fetch_or(CellBytes(offset, size), std::memory_order_relaxed);
    }
  }

  // Of any range.
  void MarkRange(uint64_t offset, uint64_t size, bool written);
  // How many bytes from `offset` on are in the same state as the first, up to `limit`.
  uint64_t RunLength(uint64_t offset, uint64_t limit) const;

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::atomic_ref<uint16_t> Cell(uint64_t offset) const {
    return std::atomic_ref<uint16_t>(written_[offset / kCellSize]);
  }

  uint64_t address_ = 0;
  uint64_t size_ = 0;
  std::unique_ptr<char[], Free> data_;
  std::unique_ptr<uint16_t[], Free> written_;  // A bit a byte.
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_ALLOCATION_H_
