// The schedules of the fusions that loops can compute: loops, transposes and reductions.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_LOOP_SCHEDULE_H_
#define MODELC_BACKENDS_CPU_CODEGEN_LOOP_SCHEDULE_H_

#include <variant>

#include "backends/cpu/codegen/description.h"
#include "compiler/chooser.h"

namespace modelc::cpu {

// The most elements of a run or a reduction that is unrolled.
inline constexpr int64_t kLongestUnrolled = 12;

// For a kernel that passes over each row several times, as softmax does.
struct RowPasses {
  // Costly ops, whose row is computed once and kept on the stack, with the elements that each has
  // room for. An open row that turns out longer is computed in each pass.
  llvm::SmallDenseMap<mlir::Operation*, int64_t> kept;
  // Arguments whose next row is fetched meanwhile.
  llvm::SmallVector<mlir::Value> prefetched;
};

// Vectors along the innermost run, and threads across the rest. It suits all three kinds.
struct LoopSchedule {
  int lanes = 1;
  int64_t vectors_per_item = 1;  // Along the innermost run.
  RowPasses rows;
  // Whether the innermost run, which is short, is unrolled. Vectors then lie along the run outside
  // it, and their results are interleaved as they are stored.
  bool interleaves = false;
  // Whether reductions of a few elements are unrolled.
  bool unrolls_reductions = false;
};

// Squares that are transposed in registers.
struct TransposeSchedule {
  int64_t squares_per_item = 1;  // Along each side of a work item.
};

// A depthwise convolution of which the rest of the fusion is an epilogue.
struct DepthwiseSchedule {
  graph::ConvOp conv;
  int lanes = 1;  // The channels of a vector.
  int strip = 1;  // The most neighbouring results that stay in registers together.
};

// A reduction down the columns of rows, of which the rest of the fusion is an epilogue.
struct ColumnSchedule {
  graph::ReduceOp reduce;
  int64_t minor = 0;    // The dimension of its result along which the rows lie.
  int64_t stretch = 0;  // The columns of a work item, whose sums stay on the stack.
  int rows_at_once = 1;
};

using LoopMethod = std::variant<LoopSchedule, TransposeSchedule, DepthwiseSchedule, ColumnSchedule>;

// The length for which to choose a schedule. An open size that is typically small, as a batch is,
// counts as long: that costs little when it is short, and the reverse would cost a lot.
inline int64_t LikelyLength(Size size) {
  constexpr int64_t kLong = 128;
  return std::min(size.most(), std::max(size.typical(), kLong));
}

// The lanes that fill a register, or several for elements of 64 bits, in a loop over this body.
int NativeLanes(mlir::Block& body, const Description& cpu);

LoopMethod ChooseForLoop(mlir::Block& body, const Description& cpu, Chooser& chooser);
LoopMethod ChooseForTranspose(mlir::Block& body, const Description& cpu, Chooser& chooser);
LoopMethod ChooseForReduction(mlir::Block& body, const Description& cpu, Chooser& chooser);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_LOOP_SCHEDULE_H_
