#include "tests/differential/random_tensors.h"

#include <cmath>

#include "compiler/interpreter/interpreter.h"

namespace modelc {

using graph::BoundedProduct;
using graph::Sequence;
using graph::Shape;
using graph::ShapeRef;

Shape RandomTensors::Permutation(int64_t rank) {
  Shape dims = Sequence(0, rank);
  for (int64_t i = 1; i < rank; ++i) std::swap(dims[i], dims[Between(0, i)]);
  return dims;
}

Shape RandomTensors::SomeDims(int64_t rank) {
  Shape dims = Sequence(0, rank);
  llvm::erase_if(dims, [&](int64_t) { return Chance(0.45); });
  return dims;
}

int64_t RandomTensors::AnySize() {
  static constexpr int64_t kSizes[] = {1, 1,  2,  2,  3,  3,  4,  5,  6,  7,  8, 8,
                                       9, 13, 16, 16, 17, 24, 32, 33, 49, 64, 70};
  return Chance(0.015) ? 0 : Chance(0.03) ? Between(100, 12'000) : OneOf(kSizes);
}

Shape RandomTensors::RandomShape(int64_t rank) {
  for (;;) {
    Shape shape(rank);
    for (int64_t& size : shape) size = AnySize();
    if (BoundedProduct(shape) <= kMaxCount / 2) return shape;
  }
}

HostTensor RandomTensors::RandomTensor(DType dtype, ShapeRef shape, bool small) {
  static constexpr double kSpecials[] = {0,   -0.0, 1,    -1,    0.5,      2.5,       300, -70'000,
                                         3e9, 1e19, 1e-6, 1e-40, INFINITY, -INFINITY, NAN};
  const HostTensor numbers = HostTensor::Zeros({DType::kF64, shape.vec()});
  for (double& number : numbers.elements<double>()) {
    number = small          ? Between(-3, 3)
             : Chance(0.15) ? OneOf(kSpecials)
                            : Between(-9000, 9000) / 997.0;
  }
  HostTensor tensor = interpreter::Convert(numbers, dtype);
  if (!small && !IsFloat(dtype) && dtype != DType::kBool && Chance(0.3)) {
    for (char& byte : std::span(tensor.data(), tensor.bytes().size()))
      byte = static_cast<char>(random_());
  }
  return tensor;
}

DType RandomTensors::RealType() {
  const DType dtype = OneOf(kAllDTypes);
  return IsComplex(dtype) || (dtype == DType::kF64 && !has_f64_) ? DType::kF32 : dtype;
}

}  // namespace modelc
