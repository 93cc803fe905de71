// An array on a device, in row-major order, and its transfers.

#ifndef MODELC_PYTHON_PJRT_BUFFER_H_
#define MODELC_PYTHON_PJRT_BUFFER_H_

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "python/pjrt/client.h"

namespace modelc::pjrt {

using Strides = std::vector<int64_t>;  // In bytes.

// An error names the type if modelc lacks it.
absl::StatusOr<DType> DTypeOf(abi::ElementType type);
abi::ElementType ElementTypeOf(DType dtype);

Strides RowMajor(const TensorSpec& spec);
// Row-major if `layout` is null.
absl::StatusOr<Strides> StridesOf(const abi::Layout* layout, const TensorSpec& spec);

// Any thread may use it.
class Buffer {
 public:
  // Strides may be negative or zero. `data` is not needed after the call.
  static absl::StatusOr<std::unique_ptr<Buffer>> FromHost(Device& device, TensorSpec spec,
                                                          const char* data, const Strides& strides);
  // It holds no data, and only orders effects.
  static absl::StatusOr<std::unique_ptr<Buffer>> Token(Device& device);

  Buffer(Device& device, TensorSpec spec, Allocation memory)
      : device_(device), spec_(std::move(spec)), memory_(std::move(memory)) {}

  Device& device() const { return device_; }
  const TensorSpec& spec() const { return spec_; }
  bool is_token() const { return is_token_; }
  std::span<const int64_t> shape() const { return std::span(spec_.shape).subspan(is_token_); }

  // Keeps the memory alive, even if the buffer is then deleted.
  absl::StatusOr<Allocation> Hold() const;
  void Delete();
  // Undoes that, with what Hold gave.
  void Restore(Allocation memory);
  bool is_deleted() const;

  // While NumPy looks at the memory, it is neither freed nor updated in place.
  absl::Status AddViewer();
  absl::Status RemoveViewer();

  absl::Status ToHost(char* destination, const Strides& strides) const;
  absl::StatusOr<std::unique_ptr<Buffer>> CopyTo(Device& device) const;

 private:
  Device& device_;
  const TensorSpec spec_;
  bool is_token_ = false;
  mutable std::mutex mutex_;
  Allocation memory_;
  std::vector<Allocation> viewers_;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_BUFFER_H_
