#include "runtime/small_float.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>

namespace modelc {
namespace {

constexpr uint16_t kSign = 0x8000;

template <typename T>
class SmallFloatTest;

template <int kFractionBits>
class SmallFloatTest<SmallFloat<kFractionBits>> : public testing::Test {
 protected:
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint16_t kInfinity = (2 * kBias + 1) << kFractionBits;
  static constexpr uint16_t kQuiet = 1 << (kFractionBits - 1);

  // By IEEE 754's definition. The bits of infinity give the power of two that is just out of range.
  static double ValueOf(uint16_t magnitude) {
    const int exponent = magnitude >> kFractionBits;
    const double fraction = std::ldexp(magnitude % (1 << kFractionBits), -kFractionBits);
    return exponent == 0 ? std::ldexp(fraction, 1 - kBias)
                         : std::ldexp(1 + fraction, exponent - kBias);
  }
};

using Types = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(SmallFloatTest, Types);

TYPED_TEST(SmallFloatTest, EveryNumberWidensExactlyAndComesBack) {
  for (uint16_t magnitude = 0; magnitude <= this->kInfinity; ++magnitude) {
    const double size = magnitude == this->kInfinity ? INFINITY : this->ValueOf(magnitude);
    for (const double value : {size, -size}) {
      const uint16_t bits = std::signbit(value) ? magnitude | kSign : magnitude;
      const auto small = TypeParam::FromBits(bits);
      ASSERT_EQ(std::bit_cast<uint64_t>(static_cast<double>(small)),
                std::bit_cast<uint64_t>(value));
      ASSERT_EQ(static_cast<float>(small), value);
      ASSERT_EQ(TypeParam(value).bits(), bits);
      ASSERT_EQ(TypeParam::Round(static_cast<float>(value)).bits(), bits);
    }
  }
}

// The doubles beside a tie would become that tie if they were first rounded to float.
TYPED_TEST(SmallFloatTest, RoundsOnceAtEveryTie) {
  for (uint16_t below = 0; below < this->kInfinity; ++below) {
    const uint16_t above = below + 1;
    const uint16_t even = below % 2 == 0 ? below : above;
    const double tie = (this->ValueOf(below) + this->ValueOf(above)) / 2;
    ASSERT_EQ(TypeParam(std::nextafter(tie, 0.0)).bits(), below);
    ASSERT_EQ(TypeParam(tie).bits(), even);
    ASSERT_EQ(TypeParam(-std::nextafter(tie, 2 * tie)).bits(), above | kSign);

    const auto single = static_cast<float>(tie);
    ASSERT_EQ(TypeParam::Round(std::nextafter(single, 0.0f)).bits(), below);
    ASSERT_EQ(TypeParam::Round(-single).bits(), even | kSign);
    ASSERT_EQ(TypeParam::Round(std::nextafter(single, INFINITY)).bits(), above);
  }
}

TYPED_TEST(SmallFloatTest, DoublesBeyondAFloatsRangeOverflowOrVanish) {
  EXPECT_EQ(TypeParam(1e300).bits(), this->kInfinity);
  EXPECT_EQ(TypeParam(-1e-300).bits(), kSign);
}

TYPED_TEST(SmallFloatTest, ANanKeepsItsPayloadThroughFloatButNotThroughDouble) {
  for (uint16_t magnitude = this->kInfinity + 1; magnitude < kSign; ++magnitude) {
    for (const uint16_t sign : {uint16_t{0}, kSign}) {
      const auto nan = TypeParam::FromBits(sign | magnitude);
      ASSERT_EQ(TypeParam::Round(static_cast<float>(nan)).bits(), nan.bits() | this->kQuiet);
      ASSERT_EQ(TypeParam(static_cast<double>(nan)).bits(), sign | this->kInfinity | this->kQuiet);
    }
  }
}

TYPED_TEST(SmallFloatTest, ANanWhosePayloadIsAllDroppedIsStillANan) {
  const auto least_nan = std::bit_cast<float>(std::bit_cast<uint32_t>(INFINITY) + 1);
  EXPECT_EQ(TypeParam::Round(least_nan).bits(), this->kInfinity | this->kQuiet);
}

}  // namespace
}  // namespace modelc
