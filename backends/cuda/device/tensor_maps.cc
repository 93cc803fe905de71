#include "backends/cuda/device/tensor_maps.h"

#include <algorithm>
#include <bit>

#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc::cuda {
namespace {

constexpr int kMostDimensions = 5, kHopper = 90;
constexpr uint64_t kLargestSize = uint64_t{1} << 32, kStrideLimit = uint64_t{1} << 40;
constexpr uint32_t kLargestBoxSize = 256;

// What is wrong with it, or null.
const char* FlawOf(const TensorMap& map, const format::Launch& launch) {
  const int rank = map.sizes_size();
  if (rank < 1 || rank > kMostDimensions) return "must have from 1 to 5 dimensions";
  if (map.box_size() != rank || map.strides_size() != rank - 1)
    return "must have a box size for each dimension, and a stride for each but the first";
  if (!std::has_single_bit(map.element_bytes()) || map.element_bytes() > 8)
    return "must have elements of 1, 2, 4 or 8 bytes";
  if (map.offset() % kAlignment != 0) return "must have an offset that is a multiple of 16";
  __uint128_t end = __uint128_t{map.offset()} + map.element_bytes();
  for (int dim = 0; dim < rank; ++dim) {
    if (map.sizes(dim) < 1 || map.sizes(dim) > kLargestSize)
      return "must have sizes from 1 to 2^32";
    if (map.box(dim) < 1 || map.box(dim) > kLargestBoxSize)
      return "must have box sizes from 1 to 256";
    const uint64_t stride = dim == 0 ? map.element_bytes() : map.strides(dim - 1);
    if (dim > 0 && (stride % kAlignment != 0 || stride >= kStrideLimit))
      return "must have strides that are multiples of 16 and below 2^40";
    end += __uint128_t{map.sizes(dim) - 1} * stride;
  }
  const uint32_t row_bytes = map.box(0) * map.element_bytes(), swizzle = map.swizzle_bytes();
  if (row_bytes % kAlignment != 0) return "must have a box whose rows are multiples of 16 bytes";
  if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128)
    return "must have a swizzle of 0, 32, 64 or 128 bytes";
  if (swizzle != 0 && swizzle != row_bytes) return "must have a box as wide as its swizzle";
  if (map.buffer() >= static_cast<uint32_t>(launch.buffers_size()))
    return "names a buffer that its launch does not have";
  if (launch.buffers(map.buffer()).has_open_bytes()) return "is of a buffer whose size is open";
  if (end > launch.buffers(map.buffer()).bytes()) return "reaches beyond its buffer";
  return nullptr;
}

absl::Status CheckLaunch(const Program& program, const format::Manifest& manifest,
                         const format::Launch& launch) {
  for (const Entry& entry : program.routines(launch.kernel()).entries()) {
    for (int i = 0; i < entry.tensor_maps_size(); ++i) {
      const char* flaw = program.compute_capability() < kHopper
                             ? "is in code for a GPU that has none"
                             : FlawOf(entry.tensor_maps(i), launch);
      if (flaw == nullptr) continue;
      return absl::DataLossError(Format("the artifact is malformed: tensor map %d of kernel %s %s",
                                        i, manifest.kernels(launch.kernel()).name(), flaw));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTensorMaps(const Program& program, const format::Manifest& manifest) {
  absl::Status status;
  ForEachStep(manifest, [&](const format::Step& step) {
    if (status.ok() && step.has_launch()) status = CheckLaunch(program, manifest, step.launch());
  });
  return status;
}

absl::StatusOr<EncodedTensorMap> Encode(const Gpu& gpu, const TensorMap& map,
                                        std::span<const DevicePointer> buffers) {
  static constexpr TensorElement kElements[] = {TensorElement::kU8, TensorElement::kU16,
                                                TensorElement::kU32, TensorElement::kU64};
  static constexpr uint32_t kEveryElement[kMostDimensions] = {1, 1, 1, 1, 1};
  uint64_t strides[kMostDimensions] = {};  // The driver wants an array even if it is empty.
  std::ranges::copy(map.strides(), strides);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows it.
  void* const address = reinterpret_cast<void*>(buffers[map.buffer()] + map.offset());
  const auto swizzle = static_cast<TensorSwizzle>(std::bit_width(map.swizzle_bytes() / 32));
  EncodedTensorMap encoded;
  RETURN_IF_ERROR(CUDA_CALL(
      gpu, TensorMapEncodeTiled, &encoded, kElements[std::countr_zero(map.element_bytes())],
      map.sizes_size(), address, map.sizes().data(), strides, map.box().data(), kEveryElement,
      TensorInterleave::kNone, swizzle, TensorPromotion::k128Bytes, TensorFill::kZeros));
  return encoded;
}

}  // namespace modelc::cuda
