#include "backends/cuda/device/emulated_tensor_map.h"

#include <bit>

#include "backends/cuda/device/emulated_state.h"
#include "backends/cuda/emulator/tensor_view.h"

namespace modelc::cuda::emulated {
namespace {

void RequireValid(bool holds, const char* reason) { Require(holds, Result::kInvalidValue, reason); }

uint32_t BytesOf(TensorElement element) {
  switch (element) {
    case TensorElement::kU8:
      return 1;
    case TensorElement::kU16:
      return 2;
    case TensorElement::kU32:
      return 4;
    case TensorElement::kU64:
      return 8;
  }
  throw Refusal{Result::kInvalidValue, "only unsigned elements are emulated"};
}

}  // namespace

Result TensorMapEncodeTiled(EncodedTensorMap* encoded, TensorElement element, uint32_t rank,
                            void* address, const uint64_t* sizes, const uint64_t* strides,
                            const uint32_t* box, const uint32_t* element_strides,
                            TensorInterleave interleave, TensorSwizzle swizzle,
                            TensorPromotion promotion, TensorFill fill) {
  return Call(Needs::kContext, [&](State&) {
    RequireValid(encoded && sizes && strides && box && element_strides, "an argument is null");
    RequireValid(reinterpret_cast<uintptr_t>(encoded) % 64 == 0,
                 "the tensor map is not aligned to 64 bytes");
    RequireValid(rank >= 1 && rank <= emulator::TensorView::kMostDimensions,
                 "the rank is not from 1 to 5");
    RequireValid(interleave == TensorInterleave::kNone && fill == TensorFill::kZeros,
                 "interleaving and filling with NaN are not emulated");
    RequireValid(swizzle <= TensorSwizzle::k128Bytes, "Hopper has no such swizzle");
    RequireValid(promotion <= TensorPromotion::k256Bytes, "there is no such promotion");
    emulator::TensorView view{
        .address = reinterpret_cast<uint64_t>(address),
        .rank = rank,
        .element_bytes = BytesOf(element),
        .swizzle_bytes = swizzle == TensorSwizzle::kNone ? 0 : 16u << static_cast<int>(swizzle)};
    RequireValid(view.address % 16 == 0, "the tensor is not aligned to 16 bytes");
    for (uint32_t dim = 0; dim < rank; ++dim) {
      RequireValid(sizes[dim] >= 1 && sizes[dim] <= uint64_t{1} << 32,
                   "a size is not from 1 to 2^32");
      RequireValid(box[dim] >= 1 && box[dim] <= 256, "a size of the box is not from 1 to 256");
      RequireValid(element_strides[dim] == 1, "only element strides of 1 are emulated");
      view.sizes[dim] = sizes[dim];
      view.box[dim] = box[dim];
      if (dim == 0) continue;
      RequireValid(strides[dim - 1] % 16 == 0 && strides[dim - 1] < uint64_t{1} << 40,
                   "a stride is not a multiple of 16 below 2^40");
      view.strides[dim - 1] = strides[dim - 1];
    }
    RequireValid(view.RowBytes() % 16 == 0, "a row of the box is not a multiple of 16 bytes");
    RequireValid(view.swizzle_bytes == 0 || view.RowBytes() <= view.swizzle_bytes,
                 "a row of the box is wider than the swizzle");
    *encoded = std::bit_cast<EncodedTensorMap>(view);
  });
}

}  // namespace modelc::cuda::emulated
