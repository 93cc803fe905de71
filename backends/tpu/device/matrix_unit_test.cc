#include "backends/tpu/device/matrix_unit.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "backends/tpu/device/cell_array.h"

namespace modelc::tpu {
namespace {

class RandomWork {
 public:
  explicit RandomWork(uint32_t seed) : random_(seed) {
    const bool is_real = seed % 100 == 0;
    chip.set_array_rows(is_real ? 128 : Between(1, 20));
    chip.set_array_columns(is_real ? 128 : Between(1, 20));
    chip.set_weight_rows_per_cycle(Between(1, 3));
    chip.set_rows_per_bubble(Between(0, 1) * Between(1, 12));
    int64_t now = 0;
    for (int pushes = Between(1, 5); pushes > 0; --pushes) {
      const int64_t depth = Between(1, chip.array_rows());
      queue.push_back({true, now += Pause(), Matrix(depth, Between(1, chip.array_columns()))});
      for (int streams = Between(1, 3); streams > 0; --streams)
        queue.push_back({false, now += Pause(), Matrix(Between(1, 30), depth)});
    }
  }

  Chip chip;
  std::vector<ArrayWork> queue;

 private:
  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  int64_t Pause() { return Between(0, 3) == 0 ? Between(0, 60) : 0; }

  Numbers Matrix(int64_t rows, int64_t columns) {
    Numbers numbers(rows, std::vector<float>(columns));
    for (auto& row : numbers) {
      for (float& number : row)
        number = PartOf(std::normal_distribution<float>()(random_), ROUNDED);
    }
    return numbers;
  }

  std::mt19937 random_;
};

std::vector<float> Flat(const Numbers& numbers, size_t pitch) {
  std::vector<float> flat;
  for (const auto& row : numbers) {
    flat.insert(flat.end(), row.begin(), row.end());
    flat.resize(flat.size() + pitch - row.size());
  }
  return flat;
}

TEST(MatrixUnitTest, CyclesAndBitsAreThoseOfTheCells) {
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    RandomWork work(seed);
    RunCells(work.chip, work.queue);
    ArrayClock clock(work.chip);
    const Numbers* weights = nullptr;
    for (const ArrayWork& each : work.queue) {
      if (each.is_push) {
        clock.Push(each.arrival, std::ssize(each.rows));
        weights = &each.rows;
        continue;
      }
      const ArrayClock::Pass pass = clock.Stream(each.arrival, std::ssize(each.rows));
      ASSERT_EQ(pass.begin, each.first_entry) << "seed " << seed;
      ASSERT_EQ(pass.drained, each.drained) << "seed " << seed;

      const size_t depth = weights->size(), columns = weights->front().size(),
                   pitch = 8 * kColumnGroup;
      std::vector<float> sums(each.rows.size() * pitch);
      MultiplyRows(Flat(each.rows, depth), Flat(*weights, pitch).data(), depth, pitch, sums.data());
      for (size_t row = 0; row < each.rows.size(); ++row) {
        for (size_t column = 0; column < columns; ++column) {
          ASSERT_EQ(sums[row * pitch + column], each.sums[row][column]) << "seed " << seed;
        }
      }
    }
  }
}

// SCALE-Sim numbers the last cycle of ⌈K/R⌉·⌈N/C⌉ tiles that each take 2R + C + M - 2.
TEST(MatrixUnitTest, WithoutOverlapItCountsAsScaleSimDoes) {
  constexpr int64_t kRows = 128, kColumns = 64, kStreamed = 1000, kTiles = 6;
  Chip chip;
  chip.set_array_rows(kRows);
  chip.set_array_columns(kColumns);
  chip.set_weight_rows_per_cycle(1);
  ArrayClock clock(chip);
  int64_t now = 0;
  for (int tile = 0; tile < kTiles; ++tile)
    now = clock.Stream(clock.Push(now, kRows), kStreamed).drained;
  EXPECT_EQ(now, kTiles * (2 * kRows + kColumns + kStreamed - 2));
}

TEST(MatrixUnitTest, ThreePartsAddUpToTheFloat) {
  std::mt19937 random(0);
  for (int i = 0; i < 100'000; ++i) {
    const float value = i == 0 ? std::numeric_limits<float>::max()
                               : std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (!std::isfinite(value) || std::fabs(value) < 0x1p-100) continue;
    ASSERT_EQ(1.0 * PartOf(value, HIGH) + PartOf(value, MIDDLE) + PartOf(value, LOW), value);
    ASSERT_EQ(PartOf(value, FINITE_HIGH), PartOf(value, HIGH));
    for (Part part : {HIGH, MIDDLE, LOW})
      ASSERT_EQ(std::bit_cast<uint32_t>(PartOf(value, part)) & 0xffff, 0);
  }
}

TEST(MatrixUnitTest, AnInfinityIsInOnePartOnly) {
  EXPECT_EQ(PartOf(INFINITY, HIGH), INFINITY);
  EXPECT_TRUE(std::isnan(PartOf(NAN, HIGH)));
  for (Part part : {FINITE_HIGH, MIDDLE, LOW})
    EXPECT_EQ(PartOf(INFINITY, part) + PartOf(NAN, part), 0);
}

}  // namespace
}  // namespace modelc::tpu
