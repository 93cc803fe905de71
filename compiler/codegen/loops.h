// Short forms for the emitters that write out an algorithm, rather than walk a tensor.

#ifndef MODELC_COMPILER_CODEGEN_LOOPS_H_
#define MODELC_COMPILER_CODEGEN_LOOPS_H_

#include "compiler/codegen/kernel_builder.h"

namespace modelc {

// A loop that carries nothing.
inline void ForRange(Val begin, Val end, llvm::function_ref<void(Val)> body) {
  begin.builder->For(begin, end, {}, [&](Val counter, const Vals& none) {
    body(counter);
    return none;
  });
}

// The least n for which 2^n is at least `size`.
inline Val Log2Ceil(KernelBuilder& builder, Size size) {
  if (size.is_fixed()) return builder.Integer(llvm::Log2_64_Ceil(size.fixed()));
  const Val below = builder.Emit(MaxSize(size - 1, 0)), is_never_zero = builder.Zero(DType::kBool);
  return 64 - builder.Intrinsic("llvm.ctlz", {below.value, is_never_zero.value}, DType::kI64);
}

inline Vals SelectEach(Val condition, Vals yes, const Vals& no) {
  for (auto [first, second] : llvm::zip_equal(yes, no)) first = Select(condition, first, second);
  return yes;
}

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_LOOPS_H_
