// Windows: the parts of tensors that a slice can take, and what an op reads to compute one.

#ifndef MODELC_COMPILER_PASSES_WINDOWS_H_
#define MODELC_COMPILER_PASSES_WINDOWS_H_

#include <optional>

#include "dialects/graph/ops.h"

namespace modelc {

// The positions start, start + stride, ... along one dimension. The stride is positive.
struct Range {
  bool operator==(const Range&) const = default;
  int64_t last() const { return start + (size - 1) * stride; }

  int64_t start = 0, size = 1, stride = 1;
};

// A range for each dimension.
using Window = llvm::SmallVector<Range, 4>;

Window WholeWindow(graph::ShapeRef shape);
// What the slice reads of its input.
Window WindowOf(graph::SliceOp slice);
graph::Shape SizesOf(const Window& window);
// The smallest window that holds both.
Window Cover(const Window& a, const Window& b);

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
