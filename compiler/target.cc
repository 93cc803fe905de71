#include "compiler/target.h"

#include <mutex>

#include "mlir/IR/Threading.h"

namespace modelc {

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
