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

TEST(IndexTest, OpenSizesCancel) {
  IndexSpace space;
  const Size batch(Symbol{"batch"}), tokens(Symbol{"tokens"});
  const Sizes shape = {batch, tokens - 2, 12, 32};
  const Point point = {space.Variable(batch), tokens - 3 - space.Variable(tokens - 2),
                       space.Variable(12), space.Variable(4) * 8 + space.Lane(8)};
  EXPECT_EQ(Delinearize(Linearize(point, shape), shape), point);
  const Index position = space.Variable(batch * (tokens - 2) * 48) * 8 + space.Lane(8);
  EXPECT_EQ(Linearize(Delinearize(position, shape), shape), position);
}

TEST(IndexTest, KeepsItsValuesWithOpenSizes) {
  std::mt19937 random(2);
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const Size m(Symbol{"m"}), n(Symbol{"n"});
  const Sizes choices = {m, n, m * n, n * 4, n - 2, (m + 1) / 2, m + n, 2, 3, 8};
  for (int trial = 0; trial < 2000; ++trial) {
    const int m_value = between(1, 6), n_value = between(3, 9);
    auto value_of = [&](Size size) {
      return size.Substitute([&](Size symbol) { return symbol == m ? m_value : n_value; }).fixed();
    };
    auto any_size = [&] { return choices[between(0, std::ssize(choices) - 1)]; };
    IndexSpace space;
    std::vector<int64_t> variables;
    Index index;
    int64_t value = 0;
    for (int dim = 0; dim < 3; ++dim) {
      const Size size = any_size();
      const Index variable = space.Variable(size);
      const int64_t own = variables.emplace_back(between(0, value_of(size) - 1));
      const bool is_reversed = between(0, 3) == 0;
      index = index * size + (is_reversed ? size - 1 - variable : variable);
      value = value * value_of(size) + (is_reversed ? value_of(size) - 1 - own : own);
    }
    auto evaluate = [&](auto& self, const Index& sum) -> int64_t {
      int64_t total = value_of(sum.constant());
      for (auto [atom, factor] : sum.terms()) {
        int64_t own = atom->IsLeaf() ? variables[atom->id] : self(self, atom->dividend);
        EXPECT_GE(own, 0);
        if (atom->kind == Atom::Kind::kQuotient) own /= value_of(atom->divisor);
        if (atom->kind == Atom::Kind::kRemainder) own %= value_of(atom->divisor);
        EXPECT_LT(own, value_of(atom->size));
        total += own * value_of(factor);
      }
      return total;
    };
    for (int step = 0; step < 3; ++step) {
      const Size divisor = any_size();
      const bool takes_quotient = between(0, 1) == 0;
      index = takes_quotient ? index / divisor : index % divisor;
      value = takes_quotient ? value / value_of(divisor) : value % value_of(divisor);
      ASSERT_EQ(evaluate(evaluate, index), value) << index.ToString();
      ASSERT_LE(value_of(index.min()), value) << index.ToString();
      ASSERT_GE(value_of(index.max()), value) << index.ToString();
    }
  }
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
      ASSERT_LE(index.min().fixed(), value) << index.ToString();
      ASSERT_GE(index.max().fixed(), value) << index.ToString();
      const auto [least, count] = index.Hull([](const Atom* atom) { return atom->id > 0; });
      const int64_t first =
          least.Substitute([&](const Atom*) { return known[0].second; }).constant().fixed();
      ASSERT_TRUE(first <= value && value < first + count) << index.ToString();
    }
  }
}

}  // namespace
}  // namespace modelc
