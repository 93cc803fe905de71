#include "tests/differential/harness.h"

#include "api/runner.h"
#include "compiler/constants.h"
#include "runtime/status_macros.h"
#include "tests/differential/guard_pages.h"
#include "tests/differential/qemu.h"

namespace modelc {

TestModel::TestModel()
    : module_(mlir::ModuleOp::create(mlir::UnknownLoc::get(context()))),
      op_builder_(module_->getRegion()),
      function_(mlir::func::FuncOp::create(op_builder_, module_->getLoc(), "main",
                                           op_builder_.getFunctionType({}, {}))),
      builder_(op_builder_, module_->getLoc()) {
  op_builder_.setInsertionPointToEnd(function_.addEntryBlock());
}

mlir::Value TestModel::AddInput(HostTensor value) {
  return block().addArgument(TensorType(context(), inputs_.emplace_back(std::move(value)).spec()),
                             module_->getLoc());
}

void TestModel::Return(mlir::ValueRange results) {
  mlir::func::ReturnOp::create(op_builder_, module_->getLoc(), results);
  function_.setType(op_builder_.getFunctionType(block().getArgumentTypes(), results));
}

std::string TestModel::ToString() {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module_->print(stream, mlir::OpPrintingFlags().elideLargeResourceString());
  return text;
}

absl::StatusOr<Artifact> TestModel::Compile(const Target& target, const CodegenOptions& options) {
  const mlir::OwningOpRef<mlir::ModuleOp> copy = module_->clone();
  ASSIGN_OR_RETURN(CompiledModel compiled, compiler_.Compile(*copy, target, options));
  return Artifact::CopyOf(compiled.writer.Finish());
}

absl::StatusOr<HostTensors> TestModel::Run(const Target& target, int threads,
                                           const CodegenOptions& options) {
  if (target.arch().starts_with("aarch64"))
    return RunOnQemu(target.arch(), target, threads, options);
  ASSIGN_OR_RETURN(const Artifact artifact, Compile(target, options));
  const bool emulate = target.name() == "cuda" && std::getenv("MODELC_ON_GPU") == nullptr;
  ASSIGN_OR_RETURN(
      api::Runner runner,
      api::Runner::Create(artifact, inputs_, {.threads = threads, .emulate = emulate}));
  RETURN_IF_ERROR(runner.Run());
  if (target.name() == "cpu") {
    auto bytes = [](const HostTensors& tensors) {
      return llvm::map_to_vector(tensors, [](const HostTensor& tensor) { return tensor.bytes(); });
    };
    RETURN_IF_ERROR(RunBetweenGuardPages(artifact, bytes(inputs_), bytes(runner.outputs())));
  }
  return runner.outputs();
}

absl::StatusOr<HostTensors> TestModel::RunOnQemu(const std::string& arch, const Target& target,
                                                 int threads, const CodegenOptions& options) {
  const mlir::OwningOpRef<mlir::ModuleOp> copy = module_->clone();
  ASSIGN_OR_RETURN(CompiledModel compiled, compiler_.Compile(*copy, target, options));
  return modelc::RunOnQemu(arch, compiled.writer.Finish(), inputs_, threads);
}

}  // namespace modelc
