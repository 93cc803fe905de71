// What the 128 bytes of a tensor map hold here. NVIDIA does not publish its own encoding.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_TENSOR_VIEW_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_TENSOR_VIEW_H_

#include <cstdint>

namespace modelc::cuda::emulator {

// Dimensions are listed from the innermost.
struct TensorView {
  static constexpr uint32_t kMostDimensions = 5;
  static constexpr uint64_t kMagic = 0x70616d2d726f736e;

  uint32_t RowBytes() const { return box[0] * element_bytes; }

  uint64_t magic = kMagic;
  uint64_t address = 0;
  uint32_t rank = 0, element_bytes = 0, swizzle_bytes = 0;
  uint32_t box[kMostDimensions] = {};
  uint64_t sizes[kMostDimensions] = {};
  uint64_t strides[kMostDimensions] = {};  // In bytes, from the second dimension on.
};
static_assert(sizeof(TensorView) == 128);

// Where a swizzle of 32, 64 or 128 bytes moves a shared address. One of 16 leaves it alone.
inline uint64_t Swizzled(uint64_t address, uint32_t swizzle_bytes) {
  return address ^ (address >> 3 & (swizzle_bytes - 16));
}

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_TENSOR_VIEW_H_
