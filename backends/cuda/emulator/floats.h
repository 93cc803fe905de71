// PTX's floating-point formats, and the roundings between them.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_FLOATS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_FLOATS_H_

#include <bit>
#include <cstdint>

#include "backends/cuda/emulator/syntax.h"
#include "runtime/small_float.h"

namespace modelc::cuda::emulator {

// The first four are in the order of the modifiers .rn, .rz, .rm and .rp.
enum class Rounding { kNearestEven, kTowardsZero, kDown, kUp, kNearestAway };

// These take any format, and one element of a pair.
double Widen(uint64_t bits, Type type);
uint64_t Narrow(double value, Type type, Rounding rounding = Rounding::kNearestEven);
uint64_t FromInteger(bool negative, uint64_t magnitude, Type type, Rounding rounding);
uint64_t FlushSubnormal(uint64_t bits, Type type);
double RoundToInteger(double value, Rounding rounding);

// The modifier .sat, which makes NaN zero.
inline double Saturate(double value) { return value > 1 ? 1 : value > 0 ? value : 0; }

// Only f64 arithmetic keeps a NaN's sign and payload.
inline float Canonical(float value) {
  return value != value ? std::bit_cast<float>(0x7fffffff) : value;
}
inline double Canonical(double value) { return value; }

// The common cases of Widen and Narrow, in a form that vectorises. Narrowing gives PTX's one NaN.
inline constexpr uint16_t kCanonicalSmallNan = 0x7fff;
inline float BfloatToFloat(uint16_t bits) { return static_cast<float>(BFloat16::FromBits(bits)); }
inline float HalfToFloat(uint16_t bits) { return static_cast<float>(Float16::FromBits(bits)); }
inline uint16_t FloatToBfloat(float value) {
  return value != value ? kCanonicalSmallNan : BFloat16::Round(value).bits();
}
inline uint16_t FloatToHalf(float value) {
  return value != value ? kCanonicalSmallNan : Float16::Round(value).bits();
}

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_FLOATS_H_
