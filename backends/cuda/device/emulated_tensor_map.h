// The emulated driver's cuTensorMapEncodeTiled, with the checks that NVIDIA documents for it.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_EMULATED_TENSOR_MAP_H_
#define MODELC_BACKENDS_CUDA_DEVICE_EMULATED_TENSOR_MAP_H_

#include "backends/cuda/device/driver.h"

namespace modelc::cuda::emulated {

Result TensorMapEncodeTiled(EncodedTensorMap* encoded, TensorElement element, uint32_t rank,
                            void* address, const uint64_t* sizes, const uint64_t* strides,
                            const uint32_t* box, const uint32_t* element_strides,
                            TensorInterleave interleave, TensorSwizzle swizzle,
                            TensorPromotion promotion, TensorFill fill);

}  // namespace modelc::cuda::emulated

#endif  // MODELC_BACKENDS_CUDA_DEVICE_EMULATED_TENSOR_MAP_H_
