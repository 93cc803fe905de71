// What the CPU's methods of sorting share: the rows, their working memory, and their work items.
//
// A method is a list of steps, each on every part of every row. If rows have several parts, each
// step is a phase of the kernel. Otherwise one work item takes a few rows through all the steps.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_SORT_ROWS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_SORT_ROWS_H_

#include <optional>

#include "backends/cpu/codegen/kernel.h"
#include "backends/cpu/codegen/sort_schedule.h"

namespace modelc::cpu {

class SortRows : public SortShape {
 public:
  struct Row {
    Index number;
    Val slot;  // Which copy of the working memory it has.
  };

  // Working memory with a copy for each row that is being sorted.
  struct Memory {
    RecordArray Of(const Row& row) const {
      RecordArray own = first;
      for (auto [field, stride] : llvm::zip(own.fields, strides))
        field = row.slot.builder->Advance(field, row.slot * stride);
      return own;
    }

    RecordArray first;
    Sizes strides;
  };

  // Its records may take `stack_bytes` of the stack.
  SortRows(Kernel& kernel, const SortSchedule& schedule, int64_t stack_bytes);

  Kernel& kernel() { return kernel_; }
  KernelBuilder& builder() { return kernel_.builder(); }
  IndexEmitter& indices() { return kernel_.indices(); }
  const SortSchedule& schedule() const { return schedule_; }
  // Of all rows, if each work item has this many.
  Kernel::Cost Cost(Size rows_per_item) const;

  // The row or the position may have lanes.
  Vals ElementAt(const Index& row, const Index& position);
  Vals RecordAt(const Index& row, const Index& position);
  void Write(const Index& row, const Index& rank, const Vals& record);
  Pointer AddressOf(const Index& row, const Index& rank);  // In the result.
  // Writes those of the ranks from `begin` to `end` that the result has.
  void WriteRanks(const Index& row, const RecordArray& sorted, Val begin, Val end);

  // Where a part of a row starts. The last one ends at Boundary(parts).
  Val Boundary(Val part) const { return part * length / schedule_.parts; }
  // Covers some positions of a row with vectors of the schedule's lanes, and then one at a time.
  void ForVectors(Val begin, Val end, llvm::function_ref<void(const Index&)> body);

  // An array of `size` for each field. Call it before Run.
  Memory Allocate(llvm::ArrayRef<DType> fields, Size size);
  // `steps` calls the functions below.
  void Run(llvm::function_ref<void()> steps);
  void ForEachRow(llvm::function_ref<void(const Row&)> body);
  void ForEachPart(llvm::function_ref<void(const Row&, Val part)> body);
  // Several steps that share their code.
  void ForEachPart(int64_t rounds, llvm::function_ref<void(const Row&, Val part, Val round)> body);

 private:
  Point PointAt(const Index& row, const Index& position) const;
  void AddStep(int64_t rounds, Size parts,
               llvm::function_ref<void(const Row&, Val part, Val round)> body);

  Kernel& kernel_;
  graph::SortOp sort_;
  SortSchedule schedule_;
  Size rows_per_item_ = 1;
  int64_t stack_left_;
  std::optional<Row> row_;  // While one work item has the whole of it.
};

// One for each method.
void SortByNetwork(SortRows& sort, int64_t longest);  // No row may be longer.
void SortBySelection(SortRows& sort);
void SortByRadix(SortRows& sort);
void SortByMerging(SortRows& sort);

// Sorts `size` records, which are at most `most`, and gives where they end up. The `most` records
// from `spare` on are overwritten.
RecordArray MergeSort(const SortRecords& records, const RecordArray& array, Val size, Size most,
                      Size spare);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_SORT_ROWS_H_
