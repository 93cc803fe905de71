// The element types of registers and memories, as the simulator holds them.

#ifndef MODELC_BACKENDS_TPU_DEVICE_NUMBERS_H_
#define MODELC_BACKENDS_TPU_DEVICE_NUMBERS_H_

#include <cstdint>

#include "runtime/small_float.h"
#include "runtime/tensor_spec.h"

namespace modelc::tpu {

// Anything but zero is true.
struct Bool {
  uint8_t byte;
};

// Calls `function` with a zero of the type that holds `dtype`, which is no wider a float than f32.
template <typename Function>
decltype(auto) VisitNumber(DType dtype, Function function) {
  switch (dtype) {
      // clang-format off
    case DType::kBool: return function(Bool{});
    case DType::kI8: return function(int8_t{});
    case DType::kI16: return function(int16_t{});
    case DType::kI32: return function(int32_t{});
    case DType::kI64: return function(int64_t{});
    case DType::kU8: return function(uint8_t{});
    case DType::kU16: return function(uint16_t{});
    case DType::kU32: return function(uint32_t{});
    case DType::kU64: return function(uint64_t{});
    case DType::kF16: return function(Float16{});
    case DType::kBF16: return function(BFloat16{});
    default: return function(float{});
      // clang-format on
  }
}

// The same with an unsigned integer of that many bytes, for whatever only moves elements.
template <typename Function>
decltype(auto) VisitWidth(int64_t bytes, Function function) {
  switch (bytes) {
      // clang-format off
    case 1: return function(uint8_t{});
    case 2: return function(uint16_t{});
    case 4: return function(uint32_t{});
    default: return function(uint64_t{});
      // clang-format on
  }
}

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_NUMBERS_H_
