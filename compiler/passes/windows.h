// Windows: the parts of tensors that a slice can take, and what an op reads to compute one.

#ifndef MODELC_COMPILER_PASSES_WINDOWS_H_
#define MODELC_COMPILER_PASSES_WINDOWS_H_

#include <optional>

#include "dialects/graph/ops.h"

namespace modelc {

// The positions start, start + stride, ... along one dimension. The stride is positive.
struct Range {
  bool operator==(const Range&) const = default;
  bool is_open() const { return start.is_open() || size.is_open(); }
  Size last() const { return start + (size - 1) * stride; }

  Size start = 0, size = 1;
  int64_t stride = 1;
};

// A range for each dimension.
using Window = llvm::SmallVector<Range, 4>;

Window WholeWindow(SizesRef shape);
// What the slice reads of its input.
Window WindowOf(graph::SliceOp slice);
Sizes SizesOf(const Window& window);
// The smallest window of a tensor of this shape that is sure to hold both.
Window Cover(const Window& a, const Window& b, SizesRef shape);

// An op with the same attributes computes the window `result` from these windows of its operands.
struct OpWindows {
  Window result;
  llvm::SmallVector<Window, 2> operands;
};

// The result's window holds `wanted`, and is larger where the op cannot compute just that. Gives
// nothing for an op that has to be computed whole.
std::optional<OpWindows> WindowsFor(mlir::Operation* op, const Window& wanted);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_WINDOWS_H_
