#include "backends/cuda/codegen/ptx.h"

#include "compiler/codegen/kernel_cache.h"
#include "compiler/codegen/to_llvm.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace modelc::cuda {
namespace {

// LLVM merges three neighbouring loads into a masked one of four, which PTX has only as a whole
// load. That may leave the buffer, so this takes such loads apart again.
class SplitMaskedLoads : public llvm::FunctionPass {
 public:
  SplitMaskedLoads() : FunctionPass(id_) {}

  llvm::StringRef getPassName() const override { return "Split masked loads"; }

  bool runOnFunction(llvm::Function& function) override {
    bool changed = false;
    for (llvm::Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* load = llvm::dyn_cast<llvm::IntrinsicInst>(&each);
      if (!load || load->getIntrinsicID() != llvm::Intrinsic::masked_load) continue;
      auto* mask = llvm::dyn_cast<llvm::Constant>(load->getArgOperand(1));
      if (!mask) continue;
      auto* type = llvm::cast<llvm::FixedVectorType>(load->getType());
      llvm::IRBuilder<> builder(load);
      llvm::Value* vector = load->getArgOperand(2);
      for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
        if (!mask->getAggregateElement(lane)->isOneValue()) continue;
        llvm::Type* element = type->getElementType();
        llvm::Value* address = builder.CreateConstGEP1_32(element, load->getArgOperand(0), lane);
        vector = builder.CreateInsertElement(vector, builder.CreateLoad(element, address), lane);
      }
      load->replaceAllUsesWith(vector);
      load->eraseFromParent();
      changed = true;
    }
    return changed;
  }

 private:
  static inline char id_ = 0;
};

class PtxPasses : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    const bool merges_loads = pass->getPassName().contains("Load and Store Vectorizer");
    PassManager::add(pass);
    if (merges_loads) PassManager::add(new SplitMaskedLoads);
  }
};

mlir::FailureOr<std::string> PtxOf(mlir::ModuleOp kernel, const std::string& arch) {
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
      kNvptx->createTargetMachine(kTriple, arch, "+ptx81", options, std::nullopt));
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = LowerToLlvm(kernel, context, *machine);
  if (!module) return mlir::failure();
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  PtxPasses passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(*module);
  if (ptx.str().contains(".extern .func"))
    return kernel.emitError("a kernel calls a library function");
  return std::string(ptx);
}

}  // namespace

mlir::FailureOr<std::string> CompileToPtx(mlir::ModuleOp kernel, const Description& gpu) {
  return CompileOnce(kernel, gpu.ptx_target, [&] { return PtxOf(kernel, gpu.ptx_target); });
}

}  // namespace modelc::cuda
