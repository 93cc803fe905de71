// One kernel of a plan as a model of its own, so that it can be run and timed without the others.

#ifndef MODELC_COMPILER_LONE_KERNEL_H_
#define MODELC_COMPILER_LONE_KERNEL_H_

#include <cstdint>
#include <utility>

#include "compiler/serialize.h"

namespace modelc {

class LoneKernel {
 public:
  // `schedule` is whole and legal. The target and the kernel's context must outlive the result.
  static absl::StatusOr<LoneKernel> Compile(plan::KernelOp kernel, mlir::DictionaryAttr schedule,
                                            const Target& target);

  // Its inputs and outputs are the kernel's arguments and results, each in its physical shape. An
  // argument that it updates in place is donated. A run launches the kernel this many times.
  absl::StatusOr<Artifact> ToArtifact(int64_t launches = 1) const;

 private:
  LoneKernel(mlir::OwningOpRef<mlir::ModuleOp> module, const Target& target, Code code)
      : module_(std::move(module)), target_(&target), code_(std::move(code)) {}

  mlir::OwningOpRef<mlir::ModuleOp> module_;  // With the kernel, but no program.
  const Target* target_;
  Code code_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_LONE_KERNEL_H_
