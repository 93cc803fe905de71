// A kernel that is being emitted: the function of abi.h around a fusion's body.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_KERNEL_H_
#define MODELC_BACKENDS_CPU_CODEGEN_KERNEL_H_

#include "backends/cpu/codegen/description.h"
#include "backends/cpu/codegen/elements.h"
#include "backends/cpu/codegen/schedule.h"
#include "backends/cpu/codegen/size_arguments.h"
#include "compiler/target.h"
#include "dialects/plan/ops.h"

namespace modelc::cpu {

// x86 has no maximum that keeps NaN and orders the zeros, but ReLU needs only a mask.
class CpuBuilder : public KernelBuilder {
 public:
  using KernelBuilder::KernelBuilder;
  std::optional<Val> Native(graph::Opcode opcode, const Vals& operands, DType dtype) override;
};

class Kernel {
 public:
  // Of all the work items at the typical sizes, in the units of ElementCost. In any run, the cost
  // of one item is proportional to `per_item`.
  struct Cost {
    Cost(double typical, Size per_item = 1)  // NOLINT(google-explicit-constructor)
        : typical(typical), per_item(per_item) {}

    double typical;
    Size per_item;
  };

  Kernel(plan::KernelOp op, uint32_t index, const Description& cpu, const Schedule& schedule);

  const Description& cpu() const { return cpu_; }
  mlir::Block& body() { return op_.getBlock(); }
  KernelBuilder& builder() { return builder_; }
  IndexEmitter& indices() { return indices_; }
  Pointer MemoryOf(mlir::Value argument) const { return memory_.Of(argument); }
  llvm::ArrayRef<Pointer> results() const { return memory_.results; }
  mlir::Operation* root() { return op_.getRoot(); }
  // Of one vector in a loop over this body.
  int lanes() const { return lanes_; }

  // For a body whose elements and reductions are shared evenly between these items.
  Cost CostOfBody(Size items);

  // Emits `body` for each point of `shape`. These are the work items, in row-major order.
  void ForEachItem(SizesRef shape, Cost cost, llvm::function_ref<void(PointRef)> body);
  // The same, but neighbours along the last dimension come together, as far as one call has them.
  // `body` gets the other coordinates, and a range of the last that is not empty.
  void ForEachRange(SizesRef shape, Cost cost,
                    llvm::function_ref<void(PointRef, Val begin, Val end)> body);

  // A kernel whose threads must wait for each other has *phases* in place of ForEachItem. Each is a
  // range of the work items that starts when the one before it has ended, so one call for all the
  // items is right too. This appends `rounds` phases that share their code. Each has `items` work
  // items, which together cost `cost`. `body` computes those of one round from `begin` to `end`.
  void AddPhases(int64_t rounds, Size items, Cost cost,
                 llvm::function_ref<void(Val round, Val begin, Val end)> body);
  // One phase, with `body` for each of its items.
  void AddPhase(Size items, Cost cost, llvm::function_ref<void(const Index&)> body);

  // Memory in the arena that all work items share. Call it outside any loop or branch.
  Pointer AllocateScratch(DType dtype, Size count);

  // Emits two *versions* of the kernel, of which a run takes the first if a < b. Each uses the
  // functions above as if it were alone. They share the stack, whose limit holds for their sum.
  void IfLess(Size a, Size b, llvm::function_ref<void()> if_less,
              llvm::function_ref<void()> otherwise);

  // How to launch what has been emitted.
  const Code::Kernel& launch() const { return launch_; }

  // An emitter that moves no code out of the current block.
  Elements NewElementEmitter() { return {indices_, memory_, lanes_, streams_}; }

  // Finishes the fusion, given the elements of its dominant op at `point`.
  void EmitEpilogue(mlir::Operation* source, PointRef point, const Vals& computed) {
    NewElementEmitter().FinishEpilogue(source, point, computed);
  }
  // Fetches what that will read and write.
  void PrefetchEpilogue(mlir::Value source, PointRef point);

 private:
  // Sets the number of work items and the grain, and emits `loop` over the items of a call.
  void EmitItems(Size count, Cost cost, llvm::function_ref<void(Val begin, Val end)> loop);
  // How many of the items are worth handing to another thread.
  Size GrainOf(Size items, Cost cost) const;

  plan::KernelOp op_;
  const Description& cpu_;
  CpuBuilder builder_;
  SizeArguments sizes_;
  IndexEmitter indices_;
  KernelMemory memory_;
  int lanes_;
  Streams streams_;
  Code::Kernel launch_;
};

// One emitter for each of Schedule::Method.
void Emit(Kernel& kernel, const LoopSchedule& schedule);
void Emit(Kernel& kernel, const TransposeSchedule& schedule);
void Emit(Kernel& kernel, const FftSchedule& schedule);
void Emit(Kernel& kernel, const DepthwiseSchedule& schedule);
void Emit(Kernel& kernel, const ColumnSchedule& schedule);
void Emit(Kernel& kernel, const Tiling& tiling);
void Emit(Kernel& kernel, const AttentionTiling& tiling);
void Emit(Kernel& kernel, const AttentionGradientTiling& tiling);
void Emit(Kernel& kernel, const SolverSchedule& schedule);
void Emit(Kernel& kernel, const TilesSchedule& schedule);
void Emit(Kernel& kernel, const ScanSchedule& schedule);
void Emit(Kernel& kernel, const ScatterSchedule& schedule);
void Emit(Kernel& kernel, const SortSchedule& schedule);
void Emit(Kernel& kernel, const OpenSortSchedule& schedule);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_KERNEL_H_
