// A step on the way from an imported graph to a plan.
//
// compiler/passes/passes.h has the passes that targets share. Each target lists those that it
// needs, with its own parameters, in Target::Passes.

#ifndef MODELC_COMPILER_PASS_H_
#define MODELC_COMPILER_PASS_H_

#include <functional>
#include <vector>

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace modelc {

struct Pass {
  // Checks that `module` holds one function of graph ops, and calls `run` with that.
  mlir::LogicalResult RunOn(mlir::ModuleOp module) const;

  const char* name;     // Its flag in modelc-opt, and the name of its file under --dump-ir.
  const char* summary;  // For modelc-opt's help.
  std::function<mlir::LogicalResult(mlir::func::FuncOp)> run;
};

// In the order in which they run.
using Pipeline = std::vector<Pass>;

// The dialects that the passes read and write.
void RegisterDialects(mlir::DialectRegistry& registry);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASS_H_
