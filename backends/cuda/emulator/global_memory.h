// The emulated GPU's memory. It knows which of its bytes have been written.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_GLOBAL_MEMORY_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_GLOBAL_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace modelc::cuda::emulator {

class Allocation;

// Thread-safe. A range that does not lie within one allocation is InvalidArgument.
class GlobalMemory {
 public:
  explicit GlobalMemory(size_t capacity = size_t{16} << 30) : capacity_(capacity) {}

  // Addresses are multiples of 256, fault if the host follows them, and are never used twice.
  // Going over the capacity is ResourceExhausted.
  absl::StatusOr<uint64_t> Allocate(size_t size);
  absl::Status Free(uint64_t address);

  absl::Status Write(uint64_t to, const void* from, size_t size);
  // Bytes never written may be read, since padding is copied with the rest. They are 0xff.
  absl::Status Read(uint64_t from, void* to, size_t size) const;
  // Bytes never written stay so in the copy.
  absl::Status Copy(uint64_t to, uint64_t from, size_t size);
  absl::Status Fill(uint64_t to, uint8_t value, size_t size);

  size_t capacity() const { return capacity_; }
  size_t live_bytes() const;

  // The last allocation that starts at or before `address`, or null.
  std::shared_ptr<Allocation> Nearest(uint64_t address) const;

 private:
  absl::StatusOr<std::shared_ptr<Allocation>> Holding(uint64_t address, size_t size) const;

  const size_t capacity_;
  mutable std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Allocation>> allocations_;
  uint64_t used_addresses_ = 0;
  size_t live_bytes_ = 0;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_GLOBAL_MEMORY_H_
