// Sorts rows of elements, for graph.sort and for the places of a scatter. No block waits for
// another.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_ROW_SORT_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_ROW_SORT_H_

#include <functional>

#include "backends/cuda/codegen/kernel.h"
#include "compiler/codegen/sort_records.h"

namespace modelc::cuda {

struct RowSort {
  const SortRecords& records;
  Size rows, length;
  Size count;  // Of the ranks that are wanted.
  std::function<Vals(Function&, const Index& row, const Index& position)> element;
  // It gets the last field of a record, which has the position.
  std::function<void(Function&, const Index& row, const Index& rank, Val field)> write;
  // Whether the kernel's result has an i32 for each element, which is free until the last pass.
  bool may_borrow_result = false;
};

void SortByNetwork(Kernel& kernel, const RowSort& sort, const SortSchedule& schedule);
void SortByRadix(Kernel& kernel, const RowSort& sort, const SortSchedule& schedule);

inline void SortRows(Kernel& kernel, const RowSort& sort, const SortSchedule& schedule) {
  kernel.AddCounts(sort.length);
  (schedule.by_radix ? SortByRadix : SortByNetwork)(kernel, sort, schedule);
}

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_ROW_SORT_H_
