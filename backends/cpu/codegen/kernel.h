// A kernel that is being emitted: the function of abi.h around a fusion's body.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_KERNEL_H_
#define MODELC_BACKENDS_CPU_CODEGEN_KERNEL_H_

#include "backends/cpu/codegen/description.h"
#include "backends/cpu/codegen/elements.h"
#include "dialects/plan/ops.h"

namespace modelc::cpu {

class Kernel {
 public:
  Kernel(plan::KernelOp op, uint32_t index, const Description& cpu);

  const Description& cpu() const { return cpu_; }
  mlir::Block& body() { return op_.getBlock(); }
  KernelBuilder& builder() { return builder_; }
  IndexEmitter& indices() { return indices_; }
  Pointer MemoryOf(mlir::Value argument) const;
  llvm::ArrayRef<Pointer> results() const { return results_; }
  mlir::Operation* root() { return op_.getRoot(); }
  // Of one vector in a loop over this body.
  int lanes() const { return lanes_; }

  // Emits `body` for each point of `shape`. These are the work items, in row-major order, and
  // `cost` is that of all of them, in the units of ElementCost.
  void ForEachItem(graph::ShapeRef shape, double cost, llvm::function_ref<void(PointRef)> body);
  int64_t work_items() const { return work_items_; }
  int64_t grain() const { return grain_; }

  // An emitter that moves no code out of the current block.
  Elements NewElementEmitter() { return {indices_, arguments_, lanes_}; }

  // Does what the body does at one point of its domain: stores its results, or checks its
  // assertion.
  void Finish(ElementEmitter& elements, PointRef point);

 private:
  plan::KernelOp op_;
  uint32_t index_;
  const Description& cpu_;
  KernelBuilder builder_;
  IndexEmitter indices_;
  llvm::SmallVector<Pointer> arguments_, results_;
  int lanes_;
  int64_t work_items_ = 0, grain_ = 1;
};

// One for each graph::FusionKind, except that loops serve reductions too.
void EmitLoops(Kernel& kernel);
void EmitTranspose(Kernel& kernel);
void EmitContraction(Kernel& kernel);
void EmitScan(Kernel& kernel);
void EmitScatter(Kernel& kernel);
void EmitSort(Kernel& kernel);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_KERNEL_H_
