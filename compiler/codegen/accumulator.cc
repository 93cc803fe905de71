#include "compiler/codegen/accumulator.h"

#include <cmath>

#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"

namespace modelc {

Vals AddCompensated(const Vals& state, Val term) {
  const Val corrected = term - state[1];
  const Val sum = state[0] + corrected;
  const Val excess = (sum - state[0]) - corrected;
  // An infinite sum has a NaN for its excess, which must not reach it.
  return {sum, Select(Abs(excess) < INFINITY, excess, 0)};
}

Accumulator::Accumulator(mlir::Region& combiner, Size terms)
    : combiner_(combiner), results_(combiner.getNumArguments() / 2) {
  if (terms.most() <= kSumBlock) return;
  for (unsigned result = 0; result < results_; ++result) {
    const DType dtype = DTypeOf(combiner.getArgument(result));
    if (IsFloatSum(combiner, result) && ComputeType(dtype) == dtype) compensated_.push_back(result);
  }
}

llvm::SmallVector<DType> Accumulator::CarriedTypes() const {
  llvm::SmallVector<DType> types;
  for (mlir::Value sum : combiner_.getArguments().take_front(results_))
    types.push_back(DTypeOf(sum));
  for (unsigned result : compensated_) types.push_back(DTypeOf(combiner_.getArgument(result)));
  return types;
}

Vals Accumulator::Start(Vals inits) const {
  for (unsigned result : compensated_) {
    const Val init = inits[result];
    inits.push_back(init.builder->Zero(init.dtype, init.lanes()));
  }
  return inits;
}

Vals Accumulator::Add(const Vals& carried, const Vals& elements) const {
  // The combiner's own additions for the compensated results are left unused.
  Vals next = EmitCombiner(combiner_, Finish(carried), elements);
  for (auto [number, result] : llvm::enumerate(compensated_)) {
    const Vals state =
        AddCompensated({carried[result], carried[results_ + number]}, elements[result]);
    next[result] = state[0];
    next.push_back(state[1]);
  }
  return next;
}

Vals Accumulator::Finish(Vals carried) const {
  carried.truncate(results_);
  return carried;
}

}  // namespace modelc
