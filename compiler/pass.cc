#include "compiler/pass.h"

namespace modelc {

mlir::LogicalResult Pass::RunOn(mlir::ModuleOp module) const {
  if (run_on_kernels) {
    if (!module.getOps<mlir::func::FuncOp>().empty()) {
      return mlir::emitError(module.getLoc())
             << name << " needs a plan: run plan-assign-buffers first";
    }
    return run_on_kernels(llvm::to_vector(module.getOps<plan::KernelOp>()));
  }
  auto functions = module.getOps<mlir::func::FuncOp>();
  if (!llvm::hasSingleElement(functions) || !(*functions.begin()).getBody().hasOneBlock()) {
    return mlir::emitError(module.getLoc()) << name << " needs one function, of one block";
  }
  mlir::func::FuncOp function = *functions.begin();
  for (mlir::Operation& op : function.front().without_terminator()) {
    if (!mlir::isa_and_present<graph::GraphDialect>(op.getDialect())) {
      return op.emitOpError("is not in the graph dialect");
    }
  }
  llvm::SmallDenseSet<int64_t> donated_to;
  for (mlir::BlockArgument argument : function.getArguments()) {
    const mlir::Attribute donation =
        function.getArgAttr(argument.getArgNumber(), graph::kDonatedAttribute);
    if (!donation) continue;
    const auto result = mlir::dyn_cast<mlir::IntegerAttr>(donation);
    if (!result || result.getValue().uge(function.getNumResults()) ||
        !donated_to.insert(result.getInt()).second ||
        function.getResultTypes()[result.getInt()] != argument.getType()) {
      return mlir::emitError(argument.getLoc(),
                             "an argument must be donated to a result of its own, of its type");
    }
  }
  return run(function);
}

void RegisterDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::func::FuncDialect, graph::GraphDialect, plan::PlanDialect>();
}

}  // namespace modelc
