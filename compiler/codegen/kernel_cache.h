// Lets the project's tests compile each kernel with LLVM only once, in this run and in later ones.
//
// A change to a pass or an emitter leaves most kernels of most test models as they were, and LLVM
// takes most of a compilation's time. The tests still emit, link and run every kernel.
//
// It is off unless MODELC_KERNEL_CACHE names a folder. An entry's key covers the kernel and the
// machine, but not LLVM or the code that drives it, so tools/bazel names the folder after those.

#ifndef MODELC_COMPILER_CODEGEN_KERNEL_CACHE_H_
#define MODELC_COMPILER_CODEGEN_KERNEL_CACHE_H_

#include <string>
#include <string_view>

#include "mlir/IR/BuiltinOps.h"

namespace modelc {

// Gives what `compile` gave for an equal kernel and an equal `machine`, or else calls it. `machine`
// is any text that covers all that `compile` reads besides the kernel. Trouble with the folder
// never fails a compilation.
mlir::FailureOr<std::string> CompileOnce(
    mlir::ModuleOp kernel, std::string_view machine,
    llvm::function_ref<mlir::FailureOr<std::string>()> compile);

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_KERNEL_CACHE_H_
