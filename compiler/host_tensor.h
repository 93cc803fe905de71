// Row-major tensors in the compiler's own memory: constants, inputs and the interpreter's values.

#ifndef MODELC_COMPILER_HOST_TENSOR_H_
#define MODELC_COMPILER_HOST_TENSOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/small_float.h"
#include "runtime/tensor_spec.h"

namespace modelc {

// Calls `function` with a zero of the C++ type that holds an element of `dtype`.
template <typename Function>
decltype(auto) VisitDType(DType dtype, Function function) {
  switch (dtype) {
      // clang-format off
    case DType::kBool: return function(bool{});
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
    case DType::kF32: return function(float{});
    default: return function(double{});
      // clang-format on
  }
}

// Copies share their elements, so a tensor is written only by whoever has just allocated it.
class HostTensor {
 public:
  HostTensor() = default;

  // Zeros. Throws std::bad_alloc, which the tools report.
  static HostTensor Zeros(TensorSpec spec);
  // Any non-zero byte becomes a true bool.
  static HostTensor CopyOf(TensorSpec spec, const void* data);
  // `data` must be aligned to the elements, and live as long as `owner`.
  static HostTensor View(TensorSpec spec, const void* data, std::shared_ptr<const void> owner = {});

  const TensorSpec& spec() const { return spec_; }
  DType dtype() const { return spec_.dtype; }
  const std::vector<int64_t>& shape() const { return spec_.shape; }
  int64_t count() const { return spec_.count(); }

  char* data() const { return data_.get(); }
  std::string_view bytes() const { return {data(), static_cast<size_t>(spec_.bytes())}; }
  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(count())};
  }

  double DoubleAt(int64_t index) const;
  // Of an integer or a bool. Unsigned values beyond the range saturate.
  int64_t IntegerAt(int64_t index) const;
  std::vector<int64_t> Integers() const;

  HostTensor Reshaped(std::vector<int64_t> shape) const {
    return {{dtype(), std::move(shape)}, data_};
  }

  // Complex numbers as pairs of floats. Nothing else here computes with them.
  HostTensor AsReal() const { return {spec_.AsReal(), data_}; }

  // result[i] = elements[start + i · strides], for each index i of `shape`.
  HostTensor Strided(std::span<const int64_t> shape, std::span<const int64_t> strides,
                     int64_t start = 0) const;

  // result[i] = elements[offsets[i]].
  HostTensor Take(std::span<const int64_t> offsets) const;

  // Writes `part` to elements[start + i · strides], for each of its indices i.
  void Place(const HostTensor& part, std::span<const int64_t> strides, int64_t start = 0) const;

 private:
  HostTensor(TensorSpec spec, std::shared_ptr<char> data)
      : spec_(std::move(spec)), data_(std::move(data)) {}

  TensorSpec spec_;
  std::shared_ptr<char> data_;
};

using HostTensors = std::vector<HostTensor>;

}  // namespace modelc

#endif  // MODELC_COMPILER_HOST_TENSOR_H_
