// Gives a kernel's symbols their values, which follow its buffers in the array of abi.h.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_SIZE_ARGUMENTS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_SIZE_ARGUMENTS_H_

#include "compiler/codegen/kernel_builder.h"
#include "dialects/plan/ops.h"

namespace modelc::cpu {

class SizeArguments {
 public:
  // The builder must be in its entry block, and its first parameter must be that array.
  SizeArguments(plan::KernelOp op, KernelBuilder& builder);

  const Sizes& symbols() const { return symbols_; }
  // Scratch memory comes before the sizes, but only emitting a kernel shows whether it needs any.
  void LeaveSlotForScratch();

 private:
  Sizes symbols_;
  int64_t buffers_;
  Val first_slot_;  // A constant, if there are symbols.
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_SIZE_ARGUMENTS_H_
