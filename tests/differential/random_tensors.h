// Seeded random choices, shapes and tensors.

#ifndef MODELC_TESTS_DIFFERENTIAL_RANDOM_TENSORS_H_
#define MODELC_TESTS_DIFFERENTIAL_RANDOM_TENSORS_H_

#include <random>

#include "compiler/host_tensor.h"
#include "dialects/graph/types.h"

namespace modelc {

class RandomTensors {
 public:
  static constexpr int64_t kMaxCount = 40'000;

  explicit RandomTensors(uint32_t seed, bool has_f64 = true) : random_(seed), has_f64_(has_f64) {}

  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool Chance(double share) { return Between(0, 999) < 1000 * share; }
  template <typename Items>
  std::ranges::range_value_t<Items> OneOf(const Items& items) {
    return items[Between(0, std::ssize(items) - 1)];
  }

  graph::Shape Permutation(int64_t rank);
  graph::Shape SomeDims(int64_t rank);
  // Mostly small, and often odd, 1 or a whole number of vectors. Sometimes 0 or long.
  int64_t AnySize();
  graph::Shape RandomShape(int64_t rank);
  DType RealType();
  // Small elements are integers from -3 to 3. Others include extremes, infinities and NaN.
  HostTensor RandomTensor(DType dtype, graph::ShapeRef shape, bool small);

 private:
  std::mt19937_64 random_;
  bool has_f64_;
};

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_RANDOM_TENSORS_H_
