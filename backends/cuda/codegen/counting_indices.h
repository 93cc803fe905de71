// Keeps the indices of a kernel with open sizes in 32 bits where it can.
//
// An open size may be far above 2^31, so an index that depends on one takes 64 bits. On a GPU that
// costs registers, and makes divisions slow. A kernel therefore lists some *counts*, such as its
// blocks or the rows of a product, and the device refuses a run in which one exceeds kMostCount.
// An index that stays near a count then fits 32 bits. Offsets into tensors still take 64.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_COUNTING_INDICES_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_COUNTING_INDICES_H_

#include "backends/cuda/abi.h"
#include "compiler/codegen/index_emitter.h"

namespace modelc::cuda {

class CountingIndices : public IndexEmitter {
 public:
  // How far a size may exceed a count, as when that is rounded up to whole tiles. An index may in
  // turn exceed such a size by as much.
  static constexpr int64_t kSlack = (INT32_MAX - kMostCount) / 2;

  CountingIndices(KernelBuilder& builder, SizesRef counts)
      : IndexEmitter(builder, /*narrows_scalars=*/true) {
    AssumeNarrow(counts);
  }

  // For sizes that are within kSlack of a count, or below one.
  void AssumeNarrow(SizesRef sizes) {
    for (const Size size : sizes) {
      if (size.is_open()) narrow_.push_back(size);
    }
  }

  DType TypeFor(const Index& index) const override {
    const DType type = IndexEmitter::TypeFor(index);
    if (type == DType::kI32 || narrow_.empty()) return type;
    return IsNarrow(index.max()) && IsNarrow(-index.min()) ? DType::kI32 : type;
  }

 private:
  // Most GPUs are slow in f64. LLVM divides 64-bit integers in 32 bits whenever both fit.
  Val DivideByOpen(Val dividend, Size divisor) override {
    return dividend / Max(dividend.Like(divisor), 1);
  }

  bool IsNarrow(Size bound) const {
    return bound.most() <= INT32_MAX ||
           llvm::any_of(narrow_, [&](Size size) { return SurelyAtMost(bound, size + kSlack); });
  }

  Sizes narrow_;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_COUNTING_INDICES_H_
