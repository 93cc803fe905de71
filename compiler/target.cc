#include "compiler/target.h"

#include <mutex>

#include "mlir/IR/Threading.h"

namespace modelc {

graph::Layout KeptOr(mlir::Value operand, graph::ShapeRef minors, const graph::Layout& wanted) {
  const graph::Shape stored = graph::IterationOrder(graph::TypeOf(operand));
  const bool serves = stored.empty() || llvm::is_contained(minors, stored.back());
  return serves && !operand.getDefiningOp<graph::ConstantOp>()
             ? graph::LayoutOf(graph::TypeOf(operand))
             : wanted;
}

std::string TextOf(mlir::Operation* op) {
  std::string text;
  llvm::raw_string_ostream(text) << *op << '\n';
  return text;
}

mlir::LogicalResult CompileEach(llvm::ArrayRef<plan::KernelOp> kernels,
                                const CodegenOptions& options,
                                llvm::function_ref<mlir::LogicalResult(size_t)> compile) {
  if (kernels.empty()) return mlir::success();
  std::mutex reporting;
  size_t done = 0;
  return mlir::failableParallelForEachN(kernels[0]->getContext(), 0, kernels.size(),
                                        [&](size_t index) {
                                          if (failed(compile(index))) return mlir::failure();
                                          const std::lock_guard lock(reporting);
                                          if (options.progress)
                                            options.progress(++done, kernels.size());
                                          return mlir::success();
                                        });
}

}  // namespace modelc
