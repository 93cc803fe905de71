// A step on the way from an imported graph to a plan.
//
// compiler/passes/passes.h has the passes that targets share. Each target lists those that it
// needs, with its own parameters, in Target::Passes.

#ifndef MODELC_COMPILER_PASS_H_
#define MODELC_COMPILER_PASS_H_

#include <functional>
#include <vector>

#include "dialects/plan/ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace modelc {

class Chooser;

// Puts each of a kernel's choices to the chooser. It is called for several kernels at once, and
// fails only after a diagnostic about a kernel that no schedule suits.
using Scheduler = std::function<mlir::LogicalResult(plan::KernelOp kernel, Chooser& chooser)>;

struct Pass {
  // Checks that `module` holds one function of graph ops, and calls `run` with that. For a pass
  // that has `run_on_kernels` instead, checks that it holds a plan.
  mlir::LogicalResult RunOn(mlir::ModuleOp module) const;

  const char* name;     // Its flag in modelc-opt, and the name of its file under --dump-ir.
  const char* summary;  // For modelc-opt's help.
  std::function<mlir::LogicalResult(mlir::func::FuncOp)> run;
  // For a pass that comes after plan-assign-buffers. It may work on several threads.
  std::function<mlir::LogicalResult(llvm::ArrayRef<plan::KernelOp>)> run_on_kernels;
  // Only for plan-choose-schedules: the target's choices, for a search among them.
  Scheduler scheduler;
};

// In the order in which they run.
using Pipeline = std::vector<Pass>;

// The dialects that the passes read and write.
void RegisterDialects(mlir::DialectRegistry& registry);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASS_H_
