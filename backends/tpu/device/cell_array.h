// A systolic array simulated cell by cell and cycle by cycle: the tests' oracle for matrix_unit.h.
//
// It shares nothing with that. Each cell sees only its neighbours above and to the left, and the
// controller only what has happened so far.

#ifndef MODELC_BACKENDS_TPU_DEVICE_CELL_ARRAY_H_
#define MODELC_BACKENDS_TPU_DEVICE_CELL_ARRAY_H_

#include <cstdint>
#include <vector>

#include "backends/tpu/chip.pb.h"

namespace modelc::tpu {

using Numbers = std::vector<std::vector<float>>;

// A push, or a stream through the weights of the latest push before it.
struct ArrayWork {
  bool is_push;
  int64_t arrival;  // The cycle in which it is queued.
  Numbers rows;

  // What a stream comes to.
  Numbers sums;
  int64_t first_entry = -1;
  int64_t drained = 0;  // The cycle after its last row has left the last cell.
};

void RunCells(const Chip& chip, std::vector<ArrayWork>& queue);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_CELL_ARRAY_H_
