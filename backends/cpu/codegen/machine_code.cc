#include "backends/cpu/codegen/machine_code.h"

#include <mutex>

#include "backends/cpu/codegen/select_fence.h"
#include "compiler/codegen/to_llvm.h"
#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Cloning.h"

LLD_HAS_DRIVER(elf)

namespace modelc::cpu {
namespace {

std::unique_ptr<llvm::TargetMachine> CreateMachine(const Description& cpu) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  const bool is_x86 = cpu.family == Description::Family::kX86;
  const llvm::Triple triple(is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu");
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, is_x86 ? "x86-64-v2" : "generic",
                                "+" + llvm::join(cpu.features, ",+"), {}, llvm::Reloc::PIC_,
                                llvm::CodeModel::Small));
}

// On AArch64, LLVM's scheduler moves loads so far ahead that a full register tile spills. The
// emitters' own order fits, and the scheduler that follows register allocation still runs.
class KeepOrder : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef) const override {
    return pass != "machine-scheduler";
  }
};

void SetAttributes(llvm::Function& function, const Description& cpu) {
  function.setDoesNotThrow();
  function.setDSOLocal(true);
  function.addFnAttr("tune-cpu", cpu.tuning);
  function.addFnAttr("prefer-vector-width", std::to_string(8 * cpu.vector_bytes));
  function.addFnAttr("probe-stack", "inline-asm");  // Scratch must not jump a guard page.
}

llvm::Expected<Image> LinkIn(const std::string& folder, llvm::ArrayRef<std::string> objects) {
  const std::string output = folder + "/image";
  std::vector<std::string> arguments = {"ld.lld",     "-shared",     "--no-undefined",
                                        "-Bsymbolic", "--threads=1", "-znorelro",
                                        "-o",         output};
  for (const auto& [index, object] : llvm::enumerate(objects)) {
    std::error_code error;
    llvm::raw_fd_ostream file(arguments.emplace_back(folder + "/" + std::to_string(index) + ".o"),
                              error);
    if (!error) {
      (file << object).flush();
      error = file.error();
    }
    file.clear_error();
    if (error) return llvm::createFileError(arguments.back(), error);
  }

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lld_has_global_state;
  const std::lock_guard lock(lld_has_global_state);
  const auto pointers =
      llvm::map_to_vector(arguments, [](const std::string& text) { return text.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    return llvm::createStringError(messages);
  }

  auto file = llvm::object::ObjectFile::createObjectFile(output);
  if (!file) return file.takeError();
  Image image{file->getBinary()->getData().str()};
  if (!file->getBinary()->dynamic_relocation_sections().empty()) {
    return llvm::createStringError("a kernel needs relocating");
  }
  for (const llvm::object::SymbolRef& symbol : file->getBinary()->symbols()) {
    image.entries[llvm::cantFail(symbol.getName())] = llvm::cantFail(symbol.getAddress());
  }
  return image;
}

}  // namespace

mlir::FailureOr<std::string> CompileKernel(mlir::ModuleOp kernel, const std::string& name,
                                           const Description& cpu, const CodegenOptions& options) {
  if (options.dump) options.dump(name + ".mlir", TextOf(kernel));
  KeepOrder keep_order;
  llvm::LLVMContext context;
  if (cpu.family == Description::Family::kAarch64) context.setOptPassGate(keep_order);
  const std::unique_ptr<llvm::TargetMachine> machine = CreateMachine(cpu);
  const std::unique_ptr<llvm::Module> module = LowerToLlvm(kernel, context, *machine);
  if (!module) return mlir::failure();
  SetAttributes(*module->getFunction(name), cpu);
  if (machine->getTargetTriple().isX86() &&
      machine->getMCSubtargetInfo()->checkFeatures("+avx512f")) {
    llvm::for_each(*module, KeepSelectsFromBitLogic);
  }
  if (options.dump) {
    options.dump(name + ".s", EmitFile(*llvm::CloneModule(*module), *machine,
                                       llvm::CodeGenFileType::AssemblyFile));
  }
  return EmitFile(*module, *machine, llvm::CodeGenFileType::ObjectFile);
}

mlir::FailureOr<Image> Link(llvm::ArrayRef<std::string> objects, mlir::Location location) {
  if (objects.empty()) return Image();
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("modelc", folder)) {
    return mlir::emitError(location)
           << "cannot make a temporary folder (see TMPDIR): " << error.message();
  }
  const llvm::scope_exit remove([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  llvm::Expected<Image> image = LinkIn(std::string(folder), objects);
  if (image) return std::move(*image);
  return mlir::emitError(location) << "cannot link the kernels: " << toString(image.takeError());
}

}  // namespace modelc::cpu
