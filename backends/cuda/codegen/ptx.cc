#include "backends/cuda/codegen/ptx.h"

#include "compiler/codegen/to_llvm.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace modelc::cuda {

mlir::FailureOr<std::string> CompileToPtx(mlir::ModuleOp kernel, const Description& gpu) {
  static const llvm::Triple kTriple("nvptx64-nvidia-cuda");
  static const llvm::Target* const kNvptx = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(kTriple, error);
  }();
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;  // The math library says where it wants FMA.
  const std::unique_ptr<llvm::TargetMachine> machine(
      kNvptx->createTargetMachine(kTriple, gpu.arch, "+ptx81", options, std::nullopt));
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = LowerToLlvm(kernel, context, *machine);
  if (!module) return mlir::failure();
  std::string ptx = EmitFile(*module, *machine, llvm::CodeGenFileType::AssemblyFile);
  if (ptx.find(".extern .func") != std::string::npos)
    return kernel.emitError("a kernel calls a library function");
  return ptx;
}

}  // namespace modelc::cuda
