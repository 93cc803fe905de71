#include "python/pjrt/buffer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// Those after ElementType::kC128.
constexpr const char* kAbsentTypes[] = {"float8_e5m2",
                                        "float8_e4m3fn",
                                        "float8_e4m3b11fnuz",
                                        "float8_e5m2fnuz",
                                        "float8_e4m3fnuz",
                                        "int4",
                                        "uint4",
                                        "token",
                                        "int2",
                                        "uint2",
                                        "float8_e4m3",
                                        "float8_e3m4",
                                        "float8_e8m0fnu",
                                        "float4_e2m1fn",
                                        "int1",
                                        "uint1"};

struct Axis {
  int64_t size, from, to;
};

template <size_t kBytes>
void CopyEach(const char* source, char* destination, Axis axis, size_t bytes) {
  for (int64_t i = 0; i < axis.size; ++i) {
    std::memcpy(destination + i * axis.to, source + i * axis.from, kBytes > 0 ? kBytes : bytes);
  }
}

// Copies a run of `bytes` for each index of the axes.
void CopyRuns(const char* source, char* destination, std::span<const Axis> axes, size_t bytes) {
  if (axes.empty()) return void(std::memcpy(destination, source, bytes));
  if (axes.size() == 1) {
    const auto copy = bytes == 1   ? CopyEach<1>
                      : bytes == 2 ? CopyEach<2>
                      : bytes == 4 ? CopyEach<4>
                      : bytes == 8 ? CopyEach<8>
                                   : CopyEach<0>;
    return copy(source, destination, axes[0], bytes);
  }
  for (int64_t i = 0; i < axes[0].size; ++i) {
    CopyRuns(source + i * axes[0].from, destination + i * axes[0].to, axes.subspan(1), bytes);
  }
}

void CopyStrided(const TensorSpec& spec, const char* source, const Strides& from, char* destination,
                 const Strides& to) {
  if (spec.count() == 0) return;
  std::vector<Axis> axes;
  for (size_t i = 0; i < spec.shape.size(); ++i) {
    if (spec.shape[i] > 1) axes.push_back({spec.shape[i], from[i], to[i]});
  }
  int64_t run = SizeOf(spec.dtype);
  for (; !axes.empty() && axes.back().from == run && axes.back().to == run; axes.pop_back()) {
    run *= axes.back().size;
  }
  CopyRuns(source, destination, axes, run);
}

Strides DenseStrides(const TensorSpec& spec, std::span<const int64_t> minor_to_major) {
  Strides strides(spec.shape.size());
  int64_t stride = SizeOf(spec.dtype);
  for (const int64_t dim : minor_to_major) {
    strides[dim] = std::exchange(stride, stride * spec.shape[dim]);
  }
  return strides;
}

std::vector<int64_t> Descending(size_t rank) {
  std::vector<int64_t> dims(rank);
  std::iota(dims.rbegin(), dims.rend(), 0);
  return dims;
}

}  // namespace

std::shared_ptr<HostEvent> Origin::AlreadyDone() {
  static const auto& event = *new std::shared_ptr(HostEvent::Finished(absl::OkStatus()));
  return event;
}

abi::ElementType ElementTypeOf(DType dtype) {
  if (dtype == DType::kBF16) return abi::ElementType::kBF16;
  if (dtype == DType::kF32) return abi::ElementType::kF32;
  return dtype == DType::kF64 ? abi::ElementType::kF64 : static_cast<abi::ElementType>(dtype);
}

absl::StatusOr<DType> DTypeOf(abi::ElementType type) {
  const auto* dtype = std::ranges::find(kAllDTypes, type, ElementTypeOf);
  if (dtype != std::end(kAllDTypes)) return *dtype;
  const size_t absent = static_cast<int>(type) - static_cast<int>(abi::ElementType::kC128) - 1;
  return absl::UnimplementedError(absl::StrCat(
      "modelc does not support the type ",
      absent < std::size(kAbsentTypes) ? kAbsentTypes[absent] : absl::StrCat("number ", type)));
}

Strides RowMajor(const TensorSpec& spec) {
  return DenseStrides(spec, Descending(spec.shape.size()));
}

absl::StatusOr<Strides> StridesOf(const abi::Layout* layout, const TensorSpec& spec) {
  if (layout == nullptr) return RowMajor(spec);
  if (layout->is_strided || layout->tiled.tile_ranks.size > 0) {
    return absl::UnimplementedError("modelc does not support layouts with tiles or strides");
  }
  const std::span order = layout->tiled.minor_to_major.span();
  if (!std::ranges::is_permutation(order, Descending(spec.shape.size()))) {
    return absl::InvalidArgumentError("the layout is not one of " + spec.ToString());
  }
  return DenseStrides(spec, order);
}

absl::StatusOr<std::unique_ptr<Buffer>> Buffer::FromHost(Device& device, TensorSpec spec,
                                                         const char* data, const Strides& strides) {
  if (strides.size() != spec.shape.size()) {
    return absl::InvalidArgumentError("the strides are not those of " + spec.ToString());
  }
  ASSIGN_OR_RETURN(Allocation memory, device.allocator().Allocate(spec.bytes()));
  const Strides dense = RowMajor(spec);
  if (device.hardware().traits().has_own_memory) {
    std::vector<char> packed(strides == dense ? 0 : spec.bytes());
    if (!packed.empty()) CopyStrided(spec, data, strides, packed.data(), dense);
    RETURN_IF_ERROR(
        device.hardware().Write(packed.empty() ? data : packed.data(), memory.get(), spec.bytes()));
  } else {
    CopyStrided(spec, data, strides, memory.get(), dense);
  }
  return std::make_unique<Buffer>(device, std::move(spec), std::move(memory));
}

absl::StatusOr<std::unique_ptr<Buffer>> Buffer::Token(Device& device, Origin origin) {
  ASSIGN_OR_RETURN(Allocation nothing, device.allocator().Allocate(0));
  auto token = std::make_unique<Buffer>(device, TensorSpec{DType::kBool, {0}}, std::move(nothing),
                                        std::move(origin));
  token->is_token_ = true;
  return token;
}

absl::StatusOr<Buffer::Lease> Buffer::HoldComplete() const {
  ASSIGN_OR_RETURN(Lease memory, Hold());
  RETURN_IF_ERROR(origin_.done->Wait());
  return memory;
}

absl::StatusOr<Buffer::Lease> Buffer::Hold() const {
  const std::lock_guard lock(mutex_);
  if (memory_ == nullptr) return absl::InvalidArgumentError("the array was deleted or donated");
  return memory_;
}

void Buffer::Delete() {
  const std::lock_guard lock(mutex_);
  memory_.reset();
}

void Buffer::Restore(Lease memory) {
  const std::lock_guard lock(mutex_);
  memory_ = std::move(memory);
}

bool Buffer::is_deleted() const {
  const std::lock_guard lock(mutex_);
  return memory_ == nullptr;
}

absl::Status Buffer::AddViewer() {
  ASSIGN_OR_RETURN(Lease memory, HoldComplete());
  const std::lock_guard lock(mutex_);
  viewers_.push_back(std::move(memory));
  return absl::OkStatus();
}

absl::Status Buffer::RemoveViewer() {
  const std::lock_guard lock(mutex_);
  if (viewers_.empty()) return absl::InvalidArgumentError("the array has no external reference");
  viewers_.pop_back();
  return absl::OkStatus();
}

Buffer::Transfer Buffer::ReadWhenDone(std::function<absl::Status(DeviceAddress)> read) const {
  ASSIGN_OR_RETURN(Lease memory, Hold());
  // Fulfil destroys the task, and so ends the lease, before it says that the copy is done.
  Task task = [written = origin_.done, memory = std::move(memory), read = std::move(read)] {
    RETURN_IF_ERROR(written->Wait());
    return read(memory->get());
  };
  auto copied = std::make_shared<HostEvent>();
  origin_.done->OnReady([copied, task = std::move(task)](const absl::Status&) mutable {
    copied->Fulfil(std::move(task));
  });
  return copied;
}

Buffer::Transfer Buffer::ToHost(char* destination, Strides strides) const {
  return ReadWhenDone([&hardware = device_.hardware(), spec = spec_, destination,
                       strides = std::move(strides)](DeviceAddress source) {
    const Strides dense = RowMajor(spec);
    if (strides == dense) return hardware.Read(source, destination, spec.bytes());
    std::vector<char> packed(spec.bytes());
    RETURN_IF_ERROR(hardware.Read(source, packed.data(), packed.size()));
    CopyStrided(spec, packed.data(), dense, destination, strides);
    return absl::OkStatus();
  });
}

Buffer::Transfer Buffer::BytesToHost(int64_t offset, int64_t bytes, char* destination) const {
  if (offset < 0 || bytes < 0 || bytes > spec_.bytes() - offset) {
    return absl::InvalidArgumentError("the range is outside the array");
  }
  return ReadWhenDone([=, &hardware = device_.hardware()](DeviceAddress source) {
    return hardware.Read(source + offset, destination, bytes);
  });
}

absl::StatusOr<std::unique_ptr<Buffer>> Buffer::CopyTo(Device& device) const {
  if (is_token_) return Token(device, origin_);
  ASSIGN_OR_RETURN(const Allocation memory, device.allocator().Allocate(spec_.bytes()));
  auto copy = [&from = device_.hardware(), &to = device.hardware(), memory,
               bytes = spec_.bytes()](DeviceAddress source) {
    if (!from.traits().has_own_memory) return to.Write(source, memory.get(), bytes);
    std::vector<char> staged(bytes);
    RETURN_IF_ERROR(from.Read(source, staged.data(), bytes));
    return to.Write(staged.data(), memory.get(), bytes);
  };
  ASSIGN_OR_RETURN(std::shared_ptr<HostEvent> copied, ReadWhenDone(std::move(copy)));
  return std::make_unique<Buffer>(device, spec_, memory,
                                  Origin{std::move(copied), origin_.may_be_rejected});
}

}  // namespace modelc::pjrt
