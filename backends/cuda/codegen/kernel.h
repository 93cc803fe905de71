// A fusion that is being emitted, as one or more entries that are launched in turn.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_KERNEL_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_KERNEL_H_

#include <deque>

#include "backends/cuda/codegen/builder.h"
#include "backends/cuda/codegen/description.h"
#include "backends/cuda/codegen/schedule.h"
#include "compiler/codegen/pointer_elements.h"
#include "dialects/plan/ops.h"

namespace modelc::cuda {

class Function {
 public:
  Function(plan::KernelOp op, uint32_t failure, const std::string& name, int64_t blocks,
           int threads, bool has_scratch);

  const Entry& entry() const { return entry_; }
  Builder& builder() { return builder_; }
  IndexEmitter& indices() { return indices_; }
  const KernelMemory& memory() const { return memory_; }
  Pointer Scratch(DType dtype) {
    return Parameter(memory_.arguments.size() + memory_.results.size(), dtype);
  }

  // An emitter that moves no code out of the current block.
  PointerElements NewElementEmitter() { return {indices_, memory_, 1}; }

  const Index& thread() const { return thread_; }
  const Index& block() const { return block_; }
  int threads() const { return entry_.threads(); }

  // Shared memory. What is allocated after a call of ReuseShared overlays what was before.
  Pointer AllocateShared(DType dtype, int64_t count);
  void ReuseShared() { shared_mark_ = 0; }

  // Shares 0 to size - 1 between `members` threads, of which this is `member`, in turn. Threads
  // may diverge in `body`, so it is always a block of its own.
  Vals ForShare(const Index& member, int64_t members, int64_t size, const Vals& initial,
                IndexEmitter::Body body);
  void ForShare(const Index& member, int64_t members, int64_t size,
                llvm::function_ref<void(const Index&)> body);
  // The same between all threads of the block.
  void ForShare(int64_t size, llvm::function_ref<void(const Index&)> body) {
    ForShare(thread_, threads(), size, body);
  }
  // Runs `body` if the index is below `size`.
  void IfBelow(const Index& index, int64_t size, llvm::function_ref<void(const Index&)> body);
  Val IsBelow(const Index& index, int64_t size);
  // The index, or size - 1 if that is less.
  Index Limited(const Index& index, int64_t size);

 private:
  Pointer Parameter(size_t index, DType dtype) {
    return {builder_.PointerParameter(index, dtype).address, dtype, kAlignment};
  }

  Entry entry_;
  Builder builder_;
  IndexEmitter indices_;
  KernelMemory memory_;
  Index thread_, block_;
  int64_t shared_mark_ = 0;
};

class Kernel {
 public:
  Kernel(plan::KernelOp op, uint32_t index, const Description& gpu)
      : op_(op), index_(index), gpu_(gpu) {}

  mlir::Block& body() { return op_.getBlock(); }
  mlir::Operation* root() { return op_.getRoot(); }

  // Memory for the functions to pass on to each other. Ask for it before adding any.
  void NeedScratch(int64_t bytes) { scratch_bytes_ = bytes; }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  Function& AddFunction(int64_t blocks, int threads = kBlockThreads);
  std::deque<Function>& functions() { return functions_; }

 private:
  plan::KernelOp op_;
  uint32_t index_;
  const Description& gpu_;
  int64_t scratch_bytes_ = 0;
  std::deque<Function> functions_;
};

// One emitter for each kind of Schedule.
void Emit(Kernel& kernel, const LoopSchedule& schedule);
void Emit(Kernel& kernel, const TransposeSchedule& schedule);
void Emit(Kernel& kernel, const GemmSchedule& schedule);
void Emit(Kernel& kernel, const AttentionTiling& tiling);
void Emit(Kernel& kernel, const ScanSchedule& schedule);
void Emit(Kernel& kernel, const ScatterSchedule& schedule);
void Emit(Kernel& kernel, const SortSchedule& schedule);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_KERNEL_H_
