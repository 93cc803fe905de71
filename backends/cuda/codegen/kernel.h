// A fusion that is being emitted, as one or more entries that are launched in turn.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_KERNEL_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_KERNEL_H_

#include <deque>
#include <memory>

#include "backends/cuda/codegen/builder.h"
#include "backends/cuda/codegen/counting_indices.h"
#include "backends/cuda/codegen/description.h"
#include "backends/cuda/codegen/open_sizes.h"
#include "backends/cuda/codegen/schedule.h"
#include "compiler/codegen/pointer_elements.h"
#include "dialects/graph/symbols.h"
#include "dialects/plan/ops.h"

namespace modelc::cuda {

class Kernel;

class Function {
 public:
  // It is launched only if `condition` is 1 rather than 0.
  Function(const Kernel& kernel, const std::string& name, Size blocks, Size condition, int threads);

  // It lacks the number of blocks.
  const Entry& entry() const { return entry_; }
  Size launched_blocks() const { return launched_blocks_; }
  Builder& builder() { return builder_; }
  CountingIndices& indices() { return indices_; }
  const KernelMemory& memory() const { return memory_; }
  // From this byte on, which is a multiple of kAlignment.
  Pointer Scratch(DType dtype, Size byte = 0);
  // An emitter that moves no code out of the current block.
  PointerElements NewElementEmitter() { return {indices_, memory_, 1}; }

  const Index& thread() const { return thread_; }
  const Index& block() const { return block_; }
  int threads() const { return threads_; }
  // The number of this thread's warp in the block, as a value that ptxas knows to be uniform.
  Index UniformWarp();

  // Emits `body` for a *crew*: some neighbouring warps that work apart from the rest of the block.
  // In it, thread(), threads() and barriers are the crew's, and each crew allocates from
  // `shared_bytes` of its own. The crews that run the same code have different numbers, from 0.
  void AsCrew(const Index& number, int threads, int64_t shared_bytes,
              llvm::function_ref<void()> body);

  // The address of the parameter that holds this map.
  Val TensorMapParameter(const TensorMap& map);

  // Shared memory. What is allocated after a call of ReuseShared overlays what was before.
  Pointer AllocateShared(DType dtype, int64_t count);
  void ReuseShared() { ReuseShared(first_shared_byte_); }
  // The same for only what was allocated after a call of SharedMark.
  int64_t SharedMark() const { return shared_mark_; }
  void ReuseShared(int64_t mark) { shared_mark_ = mark; }
  // Shared memory that nothing overlays. It must be allocated before any other.
  Pointer ReserveShared(DType dtype, int64_t count);

  // Moves the code of a function of a bundle's part here, as Builder::Inline does. It gets these
  // for its buffers and its status word, and this function's symbols.
  void Inline(Function& part, Vals pointers, Val block);

  // Shares 0 to size - 1 between `members` threads, of which this is `member`, in turn. Threads
  // may diverge in `body`, so it is always a block of its own.
  Vals ForShare(const Index& member, int64_t members, Size size, const Vals& initial,
                IndexEmitter::Body body);
  void ForShare(const Index& member, int64_t members, Size size,
                llvm::function_ref<void(const Index&)> body);
  // The same between all threads of the block.
  void ForShare(Size size, llvm::function_ref<void(const Index&)> body) {
    ForShare(thread_, threads(), size, body);
  }
  // Runs `body` if the index is below `size`.
  void IfBelow(const Index& index, Size size, llvm::function_ref<void(const Index&)> body);
  Val IsBelow(const Index& index, Size size);
  // The index, or size - 1 if that is less. Where the result is used, the size must not be 0.
  Index Limited(const Index& index, Size size);
  // The index, in a type that holds the size too.
  Val EmitBeside(const Index& index, Size size) {
    return indices_.Emit(index, indices_.TypeForBoth(index, size));
  }
  // Emits `body` for a count above 1, for one that is not, or for both if only a run can tell.
  void ByWhetherSeveral(Size count, llvm::function_ref<void(bool several)> body);

 private:
  Pointer Parameter(size_t index, DType dtype) {
    return {builder_.PointerParameter(index, dtype).address, dtype, kAlignment};
  }

  Entry entry_;
  Size launched_blocks_;
  Sizes symbols_;
  Builder builder_;
  CountingIndices indices_;
  KernelMemory memory_;
  Index thread_, block_;
  int threads_;
  int64_t first_shared_byte_, shared_mark_;
  Index crew_offset_;  // Of the current crew's shared memory from the first crew's, in bytes.
  int64_t shared_limit_ = INT64_MAX;  // Where the first crew's ends.
  Vals tensor_maps_;                  // The address of each of the entry's.
};

class Kernel {
 public:
  Kernel(plan::KernelOp op, uint32_t index, const Description& gpu)
      : body_(op.getBlock()),
        name_(op.getSymName()),
        index_(index),
        symbols_(graph::SymbolsUsedBy(op)),
        starts_early_(gpu.starts_early),
        is_guarded_(op.getGuarded()) {}
  // For a part of a bundle, whose shared memory starts at this byte.
  Kernel(Kernel& bundle, mlir::Block& body, int64_t first_shared_byte)
      : body_(body),
        name_(bundle.name_),
        index_(bundle.index_),
        symbols_(bundle.symbols_),
        counts_(bundle.counts_),
        first_shared_byte_(first_shared_byte) {}

  mlir::Block& body() { return body_; }
  mlir::Operation* root() { return body_.back().getPrevNode(); }

  // Memory for the functions to pass on to each other. Ask for it before adding any.
  void NeedScratch(Size bytes) { scratch_bytes_ = bytes; }
  Size scratch_bytes() const { return scratch_bytes_; }
  Function& AddFunction(Size blocks, int threads = kBlockThreads);
  // The functions that `add` adds are launched only in runs in which `condition` is 1 rather than
  // 0.
  void OnlyIf(Size condition, llvm::function_ref<void()> add);
  std::deque<Function>& functions() { return functions_; }

  SizesRef symbols() const { return symbols_; }
  // Makes these sizes counts, as counting_indices.h explains, for the functions that are added
  // later.
  void AddCounts(SizesRef sizes);
  SizesRef counts() const { return *counts_; }

 private:
  friend class Function;
  mlir::Block& body_;
  std::string name_;
  uint32_t index_;
  Sizes symbols_;
  std::shared_ptr<Sizes> counts_ =
      std::make_shared<Sizes>();  // A bundle shares them with its parts.
  Size condition_ = 1;
  bool starts_early_ = false, is_guarded_ = false;
  int64_t first_shared_byte_ = 0;
  Size scratch_bytes_ = 0;
  std::deque<Function> functions_;
};

// One emitter for each kind of Schedule.
void Emit(Kernel& kernel, const LoopSchedule& schedule);
void Emit(Kernel& kernel, const TransposeSchedule& schedule);
void Emit(Kernel& kernel, const FftSchedule& schedule);
void Emit(Kernel& kernel, const GemmSchedule& schedule);
void Emit(Kernel& kernel, const AttentionSchedule& schedule);
void Emit(Kernel& kernel, const AttentionGradientSchedule& schedule);
void Emit(Kernel& kernel, const SolverSchedule& schedule);
void Emit(Kernel& kernel, const ScanSchedule& schedule);
void Emit(Kernel& kernel, const ScatterSchedule& schedule);
void Emit(Kernel& kernel, const SortSchedule& schedule);
void Emit(Kernel& kernel, const BundleSchedule& schedule);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_KERNEL_H_
