#include "compiler/passes/range_maximum.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace modelc {
namespace {

TEST(RangeMaximumTest, AgreesWithAPlainRow) {
  std::mt19937 random(0);
  for (size_t size = 1; size < 40; ++size) {
    RangeMaximum tree(size);
    std::vector<int64_t> row(size);
    auto range = [&]() -> std::pair<size_t, size_t> {
      const size_t first = random() % size;
      return {first, first + random() % (size - first)};
    };
    for (int64_t step = 0; step < 50; ++step) {
      const auto [first, last] = range();
      const int64_t amount = step % 7 - 3;
      tree.Add(first, last, amount);
      for (size_t i = first; i <= last; ++i) row[i] += amount;

      const auto [from, to] = range();
      const auto highest = std::max_element(row.begin() + from, row.begin() + to + 1);
      ASSERT_EQ(tree.HighestIn(from, to).value, *highest);
      ASSERT_EQ(tree.HighestIn(from, to).position, highest - row.begin());
      ASSERT_EQ(tree.Highest(), std::ranges::max(row));
    }
  }
}

}  // namespace
}  // namespace modelc
