#include "backends/tpu/device/matrix_unit.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/tpu/device/numbers.h"

namespace modelc::tpu {
namespace {

using Group = float __attribute__((vector_size(kColumnGroup * sizeof(float))));

template <int kRows>
[[gnu::always_inline]] inline void MultiplyTile(const float* rows, const float* weights,
                                                int64_t depth, int64_t pitch, float* sums) {
  for (int64_t column = 0; column < pitch; column += kColumnGroup) {
    Group tile[kRows] = {};
    for (int64_t k = 0; k < depth; ++k) {
      Group line;
      std::memcpy(&line, weights + k * pitch + column, sizeof(line));
#pragma unroll
      for (int row = 0; row < kRows; ++row) tile[row] += rows[row * depth + k] * line;
    }
    for (int row = 0; row < kRows; ++row)
      std::memcpy(sums + row * pitch + column, &tile[row], sizeof(Group));
  }
}

[[gnu::target_clones("avx2", "default")]] void MultiplyAll(const float* rows, int64_t count,
                                                           const float* weights, int64_t depth,
                                                           int64_t pitch, float* sums) {
  constexpr int kTall = 4;
  int64_t row = 0;
  for (; row + kTall <= count; row += kTall)
    MultiplyTile<kTall>(rows + row * depth, weights, depth, pitch, sums + row * pitch);
  for (; row < count; ++row)
    MultiplyTile<1>(rows + row * depth, weights, depth, pitch, sums + row * pitch);
}

}  // namespace

int64_t ArrayClock::Push(int64_t now, int64_t depth) {
  const int64_t rate = chip_->weight_rows_per_cycle();
  can_push_ = std::max(now, can_push_) + (depth + rate - 1) / rate;
  can_stream_ = std::max(can_stream_, can_push_);
  has_next_weights_ = true;
  return can_push_;
}

ArrayClock::Pass ArrayClock::Stream(int64_t now, int64_t rows) {
  const int64_t begin = std::max(now, can_stream_), period = chip_->rows_per_bubble();
  if (std::exchange(has_next_weights_, false)) can_push_ = begin;
  int64_t end = begin + rows;
  can_stream_ = end;
  if (period > 0) {
    end += (rows_since_bubble_ + rows - 1) / period;
    can_stream_ += (rows_since_bubble_ + rows) / period;
    rows_since_bubble_ = (rows_since_bubble_ + rows) % period;
  }
  return {begin, end, end + chip_->array_rows() + chip_->array_columns() - 2};
}

float PartOf(float value, Part part) {
  auto round = [](float x) { return static_cast<float>(BFloat16::Round(x)); };
  float high = round(value);
  if (part == ROUNDED) return high;
  if (!std::isfinite(value)) return part == HIGH ? high : 0;
  if (std::isinf(high)) high = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xffff0000);
  if (part == HIGH || part == FINITE_HIGH) return high;
  const float middle = round(value - high);
  return part == MIDDLE ? middle : round(value - high - middle);
}

void MultiplyRows(std::span<const float> rows, const float* weights, int64_t depth, int64_t pitch,
                  float* sums) {
  MultiplyAll(rows.data(), std::ssize(rows) / depth, weights, depth, pitch, sums);
}

}  // namespace modelc::tpu
