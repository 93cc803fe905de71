// The loops over a window, for whatever slides one: pooling and depthwise convolution.

#ifndef MODELC_COMPILER_CODEGEN_TAPS_H_
#define MODELC_COMPILER_CODEGEN_TAPS_H_

#include "compiler/codegen/index_emitter.h"
#include "compiler/indexing/access.h"

namespace modelc {

// Calls `step` for each tap that is not in the padding, with `tap` and `input` filled in. If
// `window` has only the first few of the op's dimensions, the others are left to `step`.
template <typename Op>
Vals ForEachTap(IndexEmitter& indices, Op op, SizesRef window, SizesRef sizes, PointRef position,
                llvm::MutableArrayRef<Index> tap, llvm::MutableArrayRef<Index> input,
                const Vals& initial, KernelBuilder::Step step) {
  auto from_dim = [&](auto& self, size_t dim, const Vals& sums) -> Vals {
    if (dim == window.size()) return step(sums);
    return indices.For(window[dim], sums, [&](const Index& at, const Vals& next) {
      tap[dim] = at;
      auto enter = [&](const Index& index) {
        input[dim] = index;
        return self(self, dim + 1, next);
      };
      const Index coordinate = TapCoordinate(op, dim, position[dim], at);
      // Without padding every tap is in range, although algebra may not show it.
      if (HasOpenSizes(coordinate) && op.getLow()[dim] == 0 && op.getHigh()[dim] == 0)
        return enter(coordinate);
      return indices.IfInRange(coordinate, sizes[dim], next, enter);
    });
  };
  return from_dim(from_dim, 0, initial);
}

// The same for a convolution, given whole points of its result, its kernel and its input. It loops
// over the dimensions before `end`.
inline Vals ForEachTap(IndexEmitter& indices, graph::ConvOp conv, size_t end, PointRef point,
                       llvm::MutableArrayRef<Index> weight, llvm::MutableArrayRef<Index> pixel,
                       const Vals& initial, KernelBuilder::Step step) {
  return ForEachTap(indices, conv, graph::SizesOf(conv.getKernel()).take_front(end).drop_front(2),
                    graph::SizesOf(conv.getInput()).drop_front(2), point.drop_front(2),
                    weight.drop_front(2), pixel.drop_front(2), initial, step);
}

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_TAPS_H_
