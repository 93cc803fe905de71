// How tensor cores add up products of tf32.
//
// The manual leaves that open, so this follows what has been measured on an A100 (Fasi, Higham,
// Mikaitis and Pranesh, "Numerical behavior of NVIDIA tensor cores", 2021). A few exact products
// and the old sum are aligned to the largest of them, which keeps one bit more than f32 has and
// drops the rest. Their total is then truncated too. Long sums therefore drift towards zero.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_TENSOR_CORE_SUMS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_TENSOR_CORE_SUMS_H_

#include <cstdint>

namespace modelc::cuda::emulator {

using EightFloats = float __attribute__((ext_vector_type(8)));

// How many products are added to a sum at once.
inline constexpr int kTf32Block = 4;

// For eight sums side by side. Those that are not finite, or are below 2^-102, round to nearest.
[[gnu::always_inline]] inline void AddTruncating(EightFloats& sum,
                                                 const EightFloats (&products)[kTf32Block]) {
  using Words = int32_t __attribute__((ext_vector_type(8)));
  constexpr int32_t kBinade = 1 << 23, kExponent = 0xff * kBinade, kBias = 127, kKeptBits = 24;
  EightFloats rounded = sum;
  Words largest = __builtin_bit_cast(Words, sum) & kExponent;
  for (const EightFloats& product : products) {
    rounded += product;
    largest = __builtin_elementwise_max(largest, __builtin_bit_cast(Words, product) & kExponent);
  }
  const Words is_usual = (largest > kKeptBits * kBinade) & (largest < kExponent);
  // The value of the last bit that is kept, and its inverse.
  const Words unit = is_usual ? largest - kKeptBits * kBinade : kBias * kBinade;
  const auto inverse = __builtin_bit_cast(EightFloats, 2 * kBias * kBinade - unit);
  Words total = __builtin_convertvector(is_usual ? sum * inverse : 0.0f, Words);
  for (const EightFloats& product : products)
    total += __builtin_convertvector(is_usual ? product * inverse : 0.0f, Words);

  // A comparison gives -1 where it holds, which steps a float towards zero.
  const EightFloats nearest = __builtin_convertvector(total, EightFloats);
  const Words truncated = __builtin_bit_cast(Words, nearest) +
                          (__builtin_elementwise_abs(__builtin_convertvector(nearest, Words)) >
                           __builtin_elementwise_abs(total));
  sum = is_usual
            ? __builtin_bit_cast(EightFloats, truncated) * __builtin_bit_cast(EightFloats, unit)
            : rounded;
}

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_TENSOR_CORE_SUMS_H_
