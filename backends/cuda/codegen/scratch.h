// Arrays in a kernel's scratch memory, which its functions pass on to each other.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_SCRATCH_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_SCRATCH_H_

#include "backends/cuda/codegen/kernel.h"

namespace modelc::cuda {

// One array for each of several types, with the same length.
class ScratchArrays {
 public:
  ScratchArrays() = default;
  // A kernel's first arrays must be made before its first function.
  ScratchArrays(Kernel& kernel, llvm::ArrayRef<DType> dtypes, Size length) : dtypes_(dtypes) {
    for (const DType dtype : dtypes) {
      starts_.push_back(kernel.scratch_bytes());
      kernel.NeedScratch(starts_.back() + RoundUp(length * SizeOf(dtype), kAlignment));
    }
  }

  Vals Load(Function& function, const Index& offset) const {
    Vals values;
    for (auto [dtype, start] : llvm::zip_equal(dtypes_, starts_))
      values.push_back(function.indices().Load(function.Scratch(dtype, start), offset));
    return values;
  }

  void Store(Function& function, const Index& offset, const Vals& values) const {
    for (auto [dtype, start, value] : llvm::zip_equal(dtypes_, starts_, values))
      function.indices().Store(function.Scratch(dtype, start), offset, value);
  }

 private:
  llvm::SmallVector<DType, 2> dtypes_;
  Sizes starts_;  // In bytes.
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_SCRATCH_H_
