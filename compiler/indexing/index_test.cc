#include "compiler/indexing/index.h"

#include <gtest/gtest.h>

#include <random>

namespace modelc {
namespace {

TEST(IndexTest, DivisionKeepsAlignedLanesConsecutive) {
  IndexSpace space;
  const Index i = space.Variable(128), j = space.Variable(48), lane = space.Lane(8);
  const Index position = i * 384 + j * 8 + lane;
  EXPECT_EQ((position / 32).ToString(), "12*v0 + ((v1) / 4)");
  EXPECT_EQ((position % 32).ConsecutiveFrom(), j % 4 * 8);
  EXPECT_FALSE((position % 12).ConsecutiveFrom());
}

TEST(IndexTest, LinearizeUndoesDelinearize) {
  IndexSpace space;
  const std::vector<int64_t> shape = {1, 3, 5, 1, 7, 2};
  const Index position = space.Variable(26) * 8 + space.Lane(8);
  EXPECT_EQ(Linearize(Delinearize(position, shape), shape), position);
}

TEST(IndexTest, TheHullOfAWindowIsTight) {
  IndexSpace space;
  const Index block = space.Variable(10), row = space.Variable(64), tap = space.Variable(3);
  auto within_block = [&](const Atom* atom) { return atom != block.AsAtom(); };
  EXPECT_EQ(((block * 64 + row) * 2 + tap - 1).Hull(within_block),
            std::pair(block * 128 - 1, int64_t{129}));
  EXPECT_EQ(((block * 64 + row) / 16).Hull(within_block), std::pair(block * 4, int64_t{4}));
}

TEST(IndexTest, SimplifiesWithoutChangingValuesOrLeavingRanges) {
  std::mt19937 random(1);
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  auto floor_divide = [](int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; };
  for (int trial = 0; trial < 20000; ++trial) {
    IndexSpace space;
    std::vector<std::pair<Index, int64_t>> known;  // Each index with its value.
    for (int i = 0; i < 3; ++i) {
      const int size = between(2, 24);
      known.emplace_back(space.Variable(size), between(0, size - 1));
    }
    for (int step = 0; step < 8; ++step) {
      const auto [a, a_value] = known[between(0, std::ssize(known) - 1)];
      const auto [b, b_value] = known[between(0, std::ssize(known) - 1)];
      const int factor = between(-8, 12), shift = between(-2, 2), divisor = between(1, 12);
      const Index sum = (a * factor + b + shift).Recombined();
      const int64_t value = a_value * factor + b_value + shift;
      known.emplace_back(sum / divisor, floor_divide(value, divisor));
      known.emplace_back(sum % divisor, value - divisor * floor_divide(value, divisor));
    }
    for (const auto& [index, value] : known) {
      const Index computed =
          index.Substitute([&](const Atom* atom) { return known[atom->id].second; });
      ASSERT_EQ(computed.constant(), value) << index.ToString();
      ASSERT_LE(index.min(), value) << index.ToString();
      ASSERT_GE(index.max(), value) << index.ToString();
      const auto [least, count] = index.Hull([](const Atom* atom) { return atom->id > 0; });
      const int64_t first =
          least.Substitute([&](const Atom*) { return known[0].second; }).constant();
      ASSERT_TRUE(first <= value && value < first + count) << index.ToString();
    }
  }
}

}  // namespace
}  // namespace modelc
