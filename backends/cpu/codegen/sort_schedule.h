// Chooses how a CPU sorts, by estimating the cycles of each method that the sort allows.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_SORT_SCHEDULE_H_
#define MODELC_BACKENDS_CPU_CODEGEN_SORT_SCHEDULE_H_

#include "backends/cpu/codegen/schedule.h"
#include "compiler/codegen/sort_records.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cpu {

// No work item sorts more elements than this, so that a deadline is noticed between two of them.
inline constexpr int64_t kMostSortedAtOnce = 1 << 20;
// The stack that a sort's records may take. A radix sort has its offsets there as well.
inline constexpr int64_t kSortStackBytes = 36 << 10;
// With open sizes, only the network has records there, beside the offsets of two radix sorts.
inline constexpr int64_t kOpenSortStackBytes = 32 << 10;

struct SortShape {
  explicit SortShape(graph::SortOp sort);

  // Whether a network can keep the first `count` records in registers, and needs no memory.
  bool FitsRegisters() const;
  // Of one row, at the typical sizes.
  double Cycles(const SortSchedule& schedule) const;

  SortRecords records;
  LoopRun rows;
  Size length, count;
  double comparison_cost;  // In operations.
};

SortSchedule ChooseForSort(graph::SortOp sort, int native_lanes, const Description& cpu,
                           Chooser& chooser);
OpenSortSchedule ChooseForOpenSort(graph::SortOp sort, int native_lanes, const Description& cpu,
                                   Chooser& chooser);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_SORT_SCHEDULE_H_
