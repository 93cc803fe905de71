// Scans lines of values, for graph.scan and for the offsets of a radix sort.
//
// Either a block scans each line together, a tile at a time, or each thread walks a line of its
// own. If lines are cut into parts, there are three functions: one finds the parts' totals, one
// scans those, and one scans each part from the total before it. No block ever waits for another.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_LINE_SCAN_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_LINE_SCAN_H_

#include <functional>

#include "backends/cuda/codegen/kernel.h"

namespace modelc::cuda {

using Combine = std::function<Vals(const Vals& earlier, const Vals& later)>;

// A position may be a vector. The `elements` are the same for all calls in one function, so that
// what a whole line shares is computed once.
struct Lines {
  Size count, length;
  llvm::SmallVector<DType, 2> dtypes;
  Combine combine;
  bool is_commutative;
  std::function<Vals(Function&, PointerElements& elements)> identity;
  std::function<Vals(Function&, PointerElements& elements, const Index& line,
                     const Index& position)>
      read;
  std::function<void(Function&, const Index& line, const Index& position, const Vals&)> write;
};

void ScanLines(Kernel& kernel, const Lines& lines, const ScanSchedule& schedule);
// With a schedule that suits a scan of totals, which is small.
void ScanTotals(Kernel& kernel, const Lines& lines);

// Each thread of the block has some terms. They are in order by warp, then by their number, and
// then by lane. This gives what comes before each term, starting from `carried`, which it replaces
// with the total. The terms of one thread times the warps must be at most the lanes of a warp.
llvm::SmallVector<Vals> ScanBlock(Function& function, const Combine& combine,
                                  llvm::ArrayRef<Vals> terms, Vals& carried);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_LINE_SCAN_H_
