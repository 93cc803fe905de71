// Takes a kernel from MLIR to optimised LLVM IR.

#ifndef MODELC_COMPILER_CODEGEN_TO_LLVM_H_
#define MODELC_COMPILER_CODEGEN_TO_LLVM_H_

#include <memory>

#include "llvm/Support/CodeGen.h"
#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm

namespace modelc {

// Call this before kernels are lowered in parallel.
void PrepareForLowering(mlir::MLIRContext* context);

// Changes `kernel` on the way. Gives null after a diagnostic.
std::unique_ptr<llvm::Module> LowerToLlvm(mlir::ModuleOp kernel, llvm::LLVMContext& context,
                                          llvm::TargetMachine& machine);

// Assembly, or an object file. It changes `module` on the way.
std::string EmitFile(llvm::Module& module, llvm::TargetMachine& machine,
                     llvm::CodeGenFileType type);

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_TO_LLVM_H_
