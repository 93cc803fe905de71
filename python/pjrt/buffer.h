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

// The work that writes an array.
struct Origin {
  // For an array that is complete when it is made.
  static std::shared_ptr<HostEvent> AlreadyDone();

  std::shared_ptr<HostEvent> done = AlreadyDone();
  // Whether its program, or that of an array on which it depends, may reject its inputs.
  bool may_be_rejected = false;
};

// Any thread may use it.
class Buffer {
 public:
  // It keeps the memory alive even if the buffer is deleted, and keeps a run that is submitted
  // later from updating it in place.
  using Lease = std::shared_ptr<const Allocation>;

  // Strides may be negative or zero. `data` is not needed after the call.
  static absl::StatusOr<std::unique_ptr<Buffer>> FromHost(Device& device, TensorSpec spec,
                                                          const char* data, const Strides& strides);
  // It holds no data, and only orders effects.
  static absl::StatusOr<std::unique_ptr<Buffer>> Token(Device& device, Origin origin = {});

  Buffer(Device& device, TensorSpec spec, Allocation memory, Origin origin = {})
      : device_(device),
        spec_(std::move(spec)),
        origin_(std::move(origin)),
        memory_(std::make_shared<Allocation>(std::move(memory))) {}

  Device& device() const { return device_; }
  const TensorSpec& spec() const { return spec_; }
  const Origin& origin() const { return origin_; }
  bool is_token() const { return is_token_; }
  std::span<const int64_t> shape() const { return std::span(spec_.shape).subspan(is_token_); }

  // The memory holds the array only once its origin is done.
  absl::StatusOr<Lease> Hold() const;
  // Waits for that, and fails if the origin has.
  absl::StatusOr<Lease> HoldComplete() const;
  void Delete();
  // Undoes that, with what Hold gave.
  void Restore(Lease memory);
  bool is_deleted() const;

  // While NumPy looks at the memory, it is neither freed nor updated in place.
  absl::Status AddViewer();
  absl::Status RemoveViewer();

  // These return at once, and copy when the origin is done.
  using Transfer = absl::StatusOr<std::shared_ptr<HostEvent>>;
  Transfer ToHost(char* destination, Strides strides) const;
  Transfer BytesToHost(int64_t offset, int64_t bytes, char* destination) const;
  absl::StatusOr<std::unique_ptr<Buffer>> CopyTo(Device& device) const;

 private:
  // Calls `read` on the array's memory once that is complete.
  Transfer ReadWhenDone(std::function<absl::Status(DeviceAddress)> read) const;

  Device& device_;
  const TensorSpec spec_;
  const Origin origin_;
  bool is_token_ = false;
  mutable std::mutex mutex_;
  Lease memory_;
  std::vector<Lease> viewers_;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_BUFFER_H_
