// mlir-opt with modelc's dialects and passes.
//
// A flag such as --graph-fuse=target=cuda runs the pass of that name from that target's pipeline,
// with the target's parameters. If the pipeline has no such pass, it does nothing. Open sizes are
// read and written as dialects/graph/size_text.h describes.

#include <set>

#include "compiler/target.h"
#include "dialects/graph/size_text.h"
#include "dialects/tpu/ops.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace modelc {
namespace {

constexpr char kWholePipeline[] = "graph-to-plan";

class Passes : public mlir::OperationPass<mlir::ModuleOp> {
 public:
  Passes(const char* name, const char* summary, mlir::TypeID id)
      : OperationPass(id), name_(name), summary_(summary) {}

  llvm::StringRef getName() const override { return name_; }
  llvm::StringRef getArgument() const override { return name_; }
  llvm::StringRef getDescription() const override { return summary_; }
  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    RegisterDialects(registry);
  }

  std::unique_ptr<mlir::Pass> clonePass() const override {
    return std::make_unique<Passes>(name_, summary_, getTypeID());
  }

  void runOnOperation() override {
    // Tests of passes must not depend on the machine's GPU.
    const std::string arch = arch_.empty() && target_ == "cuda" ? "sm_80" : arch_.getValue();
    const auto target = CreateTarget(
        {.name = target_, .arch = arch, .precision = precision_, .winograd = winograd_});
    if (!target.ok()) {
      mlir::emitError(getOperation().getLoc(), std::string(target.status().message()));
      return signalPassFailure();
    }
    for (const modelc::Pass& pass : (*target)->Passes()) {
      if (getName() != kWholePipeline && getName() != pass.name) continue;
      if (failed(pass.RunOn(getOperation()))) return signalPassFailure();
    }
  }

 private:
  const char *name_, *summary_;
  Option<std::string> target_{*this, "target", llvm::cl::desc("As modelc's --target"),
                              llvm::cl::init("cpu")};
  Option<std::string> arch_{*this, "arch", llvm::cl::desc("As modelc's --arch")};
  Option<std::string> precision_{*this, "precision", llvm::cl::desc("As modelc's --precision")};
  Option<bool> winograd_{*this, "winograd", llvm::cl::desc("As modelc's --winograd")};
};

void RegisterPasses(mlir::TypeIDAllocator& ids) {
  auto add = [&](const char* name, const char* summary) {
    mlir::registerPass(
        [=, id = ids.allocate()] { return std::make_unique<Passes>(name, summary, id); });
  };
  add(kWholePipeline, "Runs all of the target's passes");
  // Between them, these pipelines have every pass.
  const TargetOptions fullest[] = {
      {.name = "cpu", .arch = "x86-64-v4+bf16", .precision = "bf16", .winograd = true},
      {.name = "cuda", .arch = "sm_80", .precision = "bf16"},
      {.name = "tpu"}};
  std::set<std::string_view> added;
  for (const TargetOptions& options : fullest) {
    const std::unique_ptr<Target> target = CreateTarget(options).value();
    for (const Pass& pass : target->Passes()) {
      if (added.insert(pass.name).second) add(pass.name, pass.summary);
    }
  }
}

mlir::LogicalResult Optimize(const std::string& input_name, const std::string& output_name,
                             mlir::DialectRegistry& registry) {
  const auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  std::string error;
  const auto input = mlir::openInputFile(input_name, &error);
  const auto output = input ? mlir::openOutputFile(output_name, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << "\n";
    return mlir::failure();
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  const mlir::LogicalResult outcome =
      mlir::MlirOptMain(stream,
                        llvm::MemoryBuffer::getMemBufferCopy(EncodeSizes(input->getBuffer()),
                                                             input->getBufferIdentifier()),
                        registry, config);
  output->os() << SpellOutSizes(text);
  if (succeeded(outcome)) output->keep();
  return outcome;
}

}  // namespace
}  // namespace modelc

int main(int argc, char** argv) {
  const llvm::InitLLVM started(argc, argv);
  mlir::TypeIDAllocator ids;
  modelc::RegisterPasses(ids);
  mlir::DialectRegistry registry;
  modelc::RegisterDialects(registry);
  registry.insert<modelc::tpu::TpuDialect>();
  const auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "modelc's passes\n", registry);
  return mlir::asMainReturnCode(modelc::Optimize(input, output, registry));
}
