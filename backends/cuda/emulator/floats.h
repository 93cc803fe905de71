// PTX's floating-point formats, and the roundings between them.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_FLOATS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_FLOATS_H_

#include <bit>
#include <cstdint>

#include "backends/cuda/emulator/syntax.h"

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

// The common cases of Widen and Narrow, in a form that vectorises.
inline float BfloatToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float HalfToFloat(uint16_t half) {
  const uint32_t bits = half, magnitude = bits & 0x7fff;
  const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<int32_t>(magnitude) * 0x1p-24f);
  const uint32_t other = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : other));
}

inline uint16_t FloatToBfloat(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline uint16_t FloatToHalf(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value), magnitude = bits & 0x7fffffff;
  // The last place of 0.5f is the smallest f16, so the addition does the rounding.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0x7ff;
  const uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const uint32_t rounded = magnitude < (113 << 23) ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return value != value ? 0x7fff : (bits >> 16 & 0x8000) | rounded;
}

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_FLOATS_H_
