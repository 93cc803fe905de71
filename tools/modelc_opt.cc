// mlir-opt with modelc's dialects and passes.

#include <deque>

#include "compiler/passes/passes.h"
#include "dialects/tpu/ops.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace modelc {
namespace {

// Runs some of kPasses in order, under one name.
class Passes : public mlir::OperationPass<mlir::ModuleOp> {
 public:
  Passes(const char* name, const char* summary, llvm::ArrayRef<modelc::Pass> passes,
         mlir::TypeID id)
      : OperationPass(id), name_(name), summary_(summary), passes_(passes) {}

  llvm::StringRef getName() const override { return name_; }
  llvm::StringRef getArgument() const override { return name_; }
  llvm::StringRef getDescription() const override { return summary_; }
  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    RegisterDialects(registry);
  }

  std::unique_ptr<mlir::Pass> clonePass() const override {
    return std::make_unique<Passes>(name_, summary_, passes_, getTypeID());
  }

  void runOnOperation() override {
    const auto target = CreateTarget(
        {.name = target_, .arch = arch_, .precision = precision_, .winograd = winograd_});
    if (!target.ok()) {
      mlir::emitError(getOperation().getLoc(), std::string(target.status().message()));
      return signalPassFailure();
    }
    for (const modelc::Pass& pass : passes_) {
      if (failed(pass.RunOn(getOperation(), **target))) return signalPassFailure();
    }
  }

 private:
  const char *name_, *summary_;
  llvm::ArrayRef<modelc::Pass> passes_;
  Option<std::string> target_{*this, "target", llvm::cl::desc("As modelc's --target"),
                              llvm::cl::init("cpu")};
  Option<std::string> arch_{*this, "arch", llvm::cl::desc("As modelc's --arch")};
  Option<std::string> precision_{*this, "precision", llvm::cl::desc("As modelc's --precision")};
  Option<bool> winograd_{*this, "winograd", llvm::cl::desc("As modelc's --winograd")};
};

}  // namespace
}  // namespace modelc

int main(int argc, char** argv) {
  mlir::TypeIDAllocator ids;
  auto add = [&](const char* name, const char* summary, llvm::ArrayRef<modelc::Pass> passes) {
    mlir::registerPass([=, id = ids.allocate()] {
      return std::make_unique<modelc::Passes>(name, summary, passes, id);
    });
  };
  for (const modelc::Pass& pass : modelc::kPasses) add(pass.name, pass.summary, pass);
  add("graph-to-plan", "Runs all of modelc's passes", modelc::kPasses);
  mlir::DialectRegistry registry;
  modelc::RegisterDialects(registry);
  registry.insert<modelc::tpu::TpuDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "modelc's passes\n", registry));
}
