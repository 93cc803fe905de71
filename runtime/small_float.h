// f16 and bf16 on the host, for the compiler, the interpreter, the TPU simulator and the PTX
// emulator. Generated code converts them by itself, so tests can compare it with this.
//
// Every conversion rounds once, to nearest with ties to even. Those from and to float have no
// branches, so that loops over them vectorise.

#ifndef MODELC_RUNTIME_SMALL_FLOAT_H_
#define MODELC_RUNTIME_SMALL_FLOAT_H_

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace modelc {

// A sign bit, then the exponent, then `kFractionBits` bits of fraction.
template <int kFractionBits>
class SmallFloat {
 public:
  SmallFloat() = default;

  static SmallFloat FromBits(uint16_t bits) { return std::bit_cast<SmallFloat>(bits); }
  uint16_t bits() const { return bits_; }

  // As in hardware, a NaN keeps its sign and the top of its payload, and becomes quiet.
  static SmallFloat Round(float value) {
    const auto single = std::bit_cast<uint32_t>(value);
    if constexpr (kIsTopOfFloat) {
      return FromBits(std::isnan(value) ? (single >> kDropped) | kQuiet : DropBits(single));
    } else {
      const uint32_t magnitude = single & ~kFloatSign;
      // The last place of 0.5f is the smallest subnormal, so the addition does the rounding.
      const uint32_t subnormal =
          std::bit_cast<uint32_t>(std::fabs(value) + 0.5f) - std::bit_cast<uint32_t>(0.5f);
      const uint32_t normal = std::min(DropBits(magnitude - kRebias), kInfinity);
      const uint32_t number = magnitude < kRebias + kFloatExponentUnit ? subnormal : normal;
      const uint32_t nan = kInfinity | kQuiet | ((single >> kDropped) & kFraction);
      return FromBits(((single >> 16) & kSign) | (std::isnan(value) ? nan : number));
    }
  }

  // It is exact. A NaN keeps its sign and its payload, and an f16's becomes quiet.
  explicit operator float() const {
    if constexpr (kIsTopOfFloat) {
      return std::bit_cast<float>(uint32_t{bits_} << kDropped);
    } else {
      const uint32_t magnitude = bits_ & ~kSign;
      const float subnormal = static_cast<int32_t>(magnitude) * 0x1p-24f;
      // Twice the rebias takes the exponent of infinity and NaN to a float's. The product leaves
      // those as they are, and takes half of it back from the numbers.
      const float other = std::bit_cast<float>((magnitude << kDropped) + 2 * kRebias) * 0x1p-112f;
      const auto size = std::bit_cast<uint32_t>(magnitude <= kFraction ? subnormal : other);
      return std::bit_cast<float>((bits_ & kSign) << 16 | size);
    }
  }

  // From and to double, a NaN keeps only its sign.
  explicit SmallFloat(double value)
      : SmallFloat(Round(std::isnan(value) ? NanWithSignOf(value) : RoundToOdd(value))) {}
  explicit operator double() const {
    const auto value = static_cast<float>(*this);
    return std::isnan(value) ? NanWithSignOf(value) : value;
  }

 private:
  static constexpr uint32_t kSign = 1 << 15;
  static constexpr uint32_t kFraction = (1 << kFractionBits) - 1;
  static constexpr uint32_t kInfinity = kSign - 1 - kFraction;
  static constexpr uint32_t kQuiet = 1 << (kFractionBits - 1);

  static constexpr uint32_t kFloatSign = 1u << 31;
  static constexpr uint32_t kFloatExponentUnit = 1 << 23;
  // How many more bits of fraction a float has.
  static constexpr int kDropped = 23 - kFractionBits;
  // bf16 has a float's exponent. f16's has a bias of 15, where a float's has 127.
  static constexpr bool kIsTopOfFloat = kDropped == 16;
  static constexpr uint32_t kRebias = (127 - 15) * kFloatExponentUnit;

  // Rounds off the low bits of a float. A fraction that overflows carries into the exponent, as it
  // should.
  static uint32_t DropBits(uint32_t single) {
    constexpr uint32_t kJustUnderHalf = (1 << (kDropped - 1)) - 1;
    return (single + kJustUnderHalf + ((single >> kDropped) & 1)) >> kDropped;
  }

  // An inexact result gets an odd last bit, so that rounding it again does as rounding once would.
  static float RoundToOdd(double value) {
    const auto nearest = static_cast<float>(value);
    const uint32_t towards_zero =
        std::bit_cast<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(value));
    return std::bit_cast<float>(towards_zero | (nearest != value));
  }

  static float NanWithSignOf(auto value) { return std::signbit(value) ? -NAN : NAN; }

  uint16_t bits_ = 0;
};

using Float16 = SmallFloat<10>;
using BFloat16 = SmallFloat<7>;

}  // namespace modelc

#endif  // MODELC_RUNTIME_SMALL_FLOAT_H_
