// A weight-stationary systolic array, computed a whole instruction at a time.
//
// Each cell holds the weight in use and the next one. Rows enter from the left, skewed by a cycle
// for each row of cells, and partial sums run down the columns. With R×C cells, and nothing before:
//
//   push     |- R -|
//   stream         |---- M rows ----|
//   drain                           |- R + C - 2 -|
//
// The first row of a stream carries the switch to the next weights through the array, so the push
// after that can follow right behind it. matrix_unit_test.cc checks all this cell by cell.

#ifndef MODELC_BACKENDS_TPU_DEVICE_MATRIX_UNIT_H_
#define MODELC_BACKENDS_TPU_DEVICE_MATRIX_UNIT_H_

#include <cstdint>
#include <span>

#include "backends/tpu/program.pb.h"

namespace modelc::tpu {

// When things happen. `now` is the cycle in which the instruction reaches the unit's queue.
class ArrayClock {
 public:
  struct Pass {
    int64_t begin, end;  // Of the rows' entering.
    int64_t drained;     // The cycle after the last sum has left.
  };

  explicit ArrayClock(const Chip& chip) : chip_(&chip) {}

  // Returns when the weights are in place.
  int64_t Push(int64_t now, int64_t depth);
  Pass Stream(int64_t now, int64_t rows);

 private:
  const Chip* chip_;
  int64_t can_push_ = 0, can_stream_ = 0, rows_since_bubble_ = 0;
  bool has_next_weights_ = false;
};

// The bf16 number that the array sees for `value`.
float PartOf(float value, Part part);

// Weights and sums are stored in rows of a multiple of this.
inline constexpr int64_t kColumnGroup = 16;

// sums[m][n] = Σ rows[m][k] · weights[k][n], added in f32 in the order of k. `rows` is dense, and
// the others have `pitch` columns.
void MultiplyRows(std::span<const float> rows, const float* weights, int64_t depth, int64_t pitch,
                  float* sums);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_MATRIX_UNIT_H_
