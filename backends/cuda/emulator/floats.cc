#include "backends/cuda/emulator/floats.h"

#include <algorithm>
#include <cmath>

namespace modelc::cuda::emulator {
namespace {

struct Format {
  int exponent_bits, fraction_bits;
  int padding = 0;  // Zeros below the fraction.

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t infinity() const { return sign() - (uint64_t{1} << fraction_bits); }
};

Format FormatOf(Type type) {
  if (type.kind == Type::kBfloat) return {8, 7};
  if (type.kind == Type::kTf32) return {8, 10, 13};
  return type.bits == 16 ? Format{5, 10} : type.bits == 32 ? Format{8, 23} : Format{11, 52};
}

// Rounds magnitude * 2^exponent.
uint64_t Encode(bool negative, uint64_t magnitude, int exponent, Format format, Rounding rounding) {
  const uint64_t sign = negative ? format.sign() : 0;
  if (magnitude == 0) return sign << format.padding;
  const int leading = std::max(exponent + 63 - std::countl_zero(magnitude), 1 - format.bias());
  const int dropped = std::min(leading - format.fraction_bits - exponent, 65);
  const bool outwards = rounding == (negative ? Rounding::kDown : Rounding::kUp);
  const bool nearest = rounding == Rounding::kNearestEven || rounding == Rounding::kNearestAway;

  using Wide = unsigned __int128;
  uint64_t kept = dropped > 0 ? Wide{magnitude} >> dropped : magnitude << -dropped;
  if (dropped > 0) {
    const Wide rest = magnitude - (Wide{kept} << dropped), half = Wide{1} << (dropped - 1);
    const bool tie_goes_up = rounding == Rounding::kNearestAway || kept % 2 == 1;
    kept += nearest ? rest > half || (rest == half && tie_goes_up) : outwards && rest != 0;
  }
  // The leading bit of `kept`, and any carry out of it, add to the exponent.
  const uint64_t bits =
      (static_cast<uint64_t>(leading + format.bias() - 1) << format.fraction_bits) + kept;
  return (sign | std::min(bits, format.infinity() - (nearest || outwards ? 0 : 1)))
         << format.padding;
}

}  // namespace

double Widen(uint64_t bits, Type type) {
  if (type.kind == Type::kBfloat) return BfloatToFloat(bits);
  if (type.bits == 16) return HalfToFloat(bits);
  if (type.bits == 64) return std::bit_cast<double>(bits);
  return std::bit_cast<float>(static_cast<uint32_t>(bits) & (~0u << FormatOf(type).padding));
}

uint64_t Narrow(double value, Type type, Rounding rounding) {
  const uint64_t bits = std::bit_cast<uint64_t>(value);
  if (type.bits == 64) return bits;
  const Format format = FormatOf(type);
  const bool negative = std::signbit(value);
  if (std::isnan(value)) return (format.sign() - 1) << format.padding;
  if (std::isinf(value))
    return ((negative ? format.sign() : 0) | format.infinity()) << format.padding;
  const int exponent = bits >> 52 & 0x7ff;
  const uint64_t magnitude = (bits << 12 >> 12) | uint64_t{exponent != 0} << 52;
  return Encode(negative, magnitude, std::max(exponent, 1) - 1075, format, rounding);
}

uint64_t FromInteger(bool negative, uint64_t magnitude, Type type, Rounding rounding) {
  return Encode(negative, magnitude, 0, FormatOf(type), rounding);
}

uint64_t FlushSubnormal(uint64_t bits, Type type) {
  const Format format = FormatOf(type);
  return bits & format.infinity() ? bits : bits & format.sign();
}

double RoundToInteger(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kTowardsZero:
      return std::trunc(value);
    case Rounding::kDown:
      return std::floor(value);
    case Rounding::kUp:
      return std::ceil(value);
    default:
      return std::nearbyint(value);
  }
}

}  // namespace modelc::cuda::emulator
