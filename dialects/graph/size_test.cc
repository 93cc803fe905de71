#include "dialects/graph/size.h"

#include <gtest/gtest.h>

#include <random>

#include "dialects/graph/size_text.h"

namespace modelc {

void PrintTo(Size size, std::ostream* stream) { *stream << size.ToString(); }

namespace {

class SizeTest : public testing::Test {
 protected:
  const Size m{Symbol{"m"}}, n{Symbol{"n"}}, few{Symbol{.name = "few", .most = 100}};
};

TEST_F(SizeTest, SizesThatAreEqualByAlgebraAreTheSame) {
  EXPECT_EQ((m + n) * (m - n), m * m - n * n);
  EXPECT_EQ(m * n * 384 / (m * 32), n * 12);
  EXPECT_EQ((m - 2) * (n + 1) / (n + 1), m - 2);
  EXPECT_EQ(((n + 1) / 2 + 1) / 2, (n + 3) / 4);
  EXPECT_EQ((n - 1) / 2 + 1, CeilDiv(n, 2));
  EXPECT_EQ((n * 6 + 5) / 4, (n * 3 + 2) / 2);
  EXPECT_EQ((m * n - 1) / n + 1, m);
  EXPECT_EQ(MinSize(m, n), MinSize(n, m));
  EXPECT_EQ(MinSize(MinSize(n, 512), n), MinSize(n, 512));
  EXPECT_EQ(MinSize(m * n, INT64_MAX), m * n);
  EXPECT_EQ(MaxSize(few - 100, 0), 0);
  EXPECT_EQ(n * 8 % 4, 0);
}

TEST_F(SizeTest, KnowsWhatHoldsInEveryRun) {
  EXPECT_EQ((n % 8).least(), 0);
  EXPECT_EQ((n % 8).most(), 7);
  EXPECT_EQ((few * 3 + MinSize(n, 5)).most(), 305);
  EXPECT_TRUE(SurelyAtMost(n / 8 * 8 * m, n * m));
  EXPECT_TRUE(SurelyAtMost(n, RoundUp(n, 6)));
  EXPECT_TRUE(SurelyLess(MinSize(m, n), n + 1));
  EXPECT_FALSE(SurelyLess(0, n));
  EXPECT_FALSE(SurelyAtMost(n, m * n));
  EXPECT_FALSE(SurelyDiffer(m, n));
}

TEST_F(SizeTest, RefusesToBeAnIntegerOrToOverflow) {
  EXPECT_THROW(n.fixed(), SizeError);
  EXPECT_THROW(n * INT64_MAX * 2, SizeError);
  EXPECT_EQ(Size(INT64_MAX) + 1, INT64_MAX);
  EXPECT_TRUE(Size(n.encoded()).is_fixed());
}

TEST_F(SizeTest, TextGoesBothWays) {
  const std::string text = "tensor<$(2*m*n - div(n + 1, 2))x4xf32> $(min(count#3, m)) $(m +)";
  EXPECT_EQ(EncodeSizes(SpellOutSizes(EncodeSizes(text))), EncodeSizes(text));
  EXPECT_EQ(EncodeSizes("$(-(m - 1)*3)"), std::to_string((3 - m * 3).encoded()));
  EXPECT_EQ(SpellOutSizes("4x" + std::to_string((n * 2 - 1).encoded())), "4x$(2*n - 1)");
}

TEST_F(SizeTest, SimplifiesWithoutChangingValuesOrLeavingBounds) {
  std::mt19937 random(1);
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<std::pair<Size, int64_t>> known = {
        {m, between(0, 9)}, {n, between(0, 40)}, {few, between(0, 100)}};
    for (int step = 0; step < 8; ++step) {
      const int number = between(-4, 9);
      known.emplace_back(number, number);
      const auto [a, x] = known[between(0, std::ssize(known) - 1)];
      const auto [b, y] = known[between(0, std::ssize(known) - 1)];
      if (std::abs(x * y) > 100'000) continue;
      const int64_t quotient = y < 1 ? 0 : (x - (x % y + y) % y) / y;
      const std::pair<Size, int64_t> results[] = {{a + b, x + y},
                                                  {a - b, x - y},
                                                  {a * b, x * y},
                                                  {y < 1 ? 0 : a / b, quotient},
                                                  {y < 1 ? a : a % b, x - quotient * y},
                                                  {MinSize(a, b), std::min(x, y)},
                                                  {MaxSize(a, b), std::max(x, y)}};
      known.push_back(results[between(0, 6)]);
    }
    for (const auto& [size, value] : known) {
      const Size computed = size.Substitute([&](Size symbol) {
        return known[symbol == m ? 0 : symbol == n ? 1 : 2].second;
      });
      ASSERT_EQ(computed, value) << size.ToString();
      ASSERT_LE(size.least(), value) << size.ToString();
      ASSERT_GE(size.most(), value) << size.ToString();
    }
  }
}

}  // namespace
}  // namespace modelc
