#include "tests/differential/harness.h"

#include "compiler/constants.h"
#include "dialects/graph/size_checks.h"
#include "dialects/graph/size_text.h"
#include "runtime/status_macros.h"
#include "tests/differential/guard_pages.h"
#include "tests/differential/qemu.h"

namespace modelc {

absl::StatusOr<TestRunner> TestRunner::Open(const Artifact& artifact, int threads) {
  const bool emulate =
      artifact.manifest().target() == "cuda" && std::getenv("MODELC_ON_GPU") == nullptr;
  ASSIGN_OR_RETURN(
      api::Runner runner,
      api::Runner::Open(artifact, {.threads = threads, .emulate = emulate}, api::Purpose::kValues));
  return TestRunner(artifact, std::move(runner));
}

absl::StatusOr<HostTensors> TestRunner::Run(const HostTensors& inputs) {
  RETURN_IF_ERROR(runner_.SetInputs(inputs));
  RETURN_IF_ERROR(runner_.Run());
  if (artifact_.manifest().target() == "cpu") {
    auto bytes = [](const HostTensors& tensors) {
      return llvm::map_to_vector(tensors, [](const HostTensor& tensor) { return tensor.bytes(); });
    };
    const auto shapes =
        llvm::map_to_vector(inputs, [](const HostTensor& input) { return input.spec().shape; });
    RETURN_IF_ERROR(
        RunBetweenGuardPages(artifact_, bytes(inputs), bytes(runner_.outputs()), shapes));
  }
  return runner_.outputs();
}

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

Size TestModel::AddSymbol(const std::string& name, int64_t typical) {
  const Size symbol = symbols_.emplace_back(Symbol{.name = name, .typical = typical});
  AddInput(DType::kU8, symbol,
           [](graph::ShapeRef shape) { return HostTensor::Zeros({DType::kU8, shape.vec()}); });
  return symbol;
}

mlir::Value TestModel::AddInput(DType dtype, SizesRef sizes, Fill fill) {
  inputs_.push_back(HostTensor::Zeros({dtype}));
  const mlir::Type type = graph::TensorOf(sizes, ElementType(context(), dtype));
  return fills_.emplace_back(block().addArgument(type, module_->getLoc()), std::move(fill)).first;
}

bool TestModel::SetSymbols(graph::ShapeRef values) {
  auto value_of = [&](Size symbol) {
    return values[llvm::find(symbols_, symbol) - symbols_.begin()];
  };
  for (const auto& [argument, fill] : fills_) {
    const graph::Shape shape = llvm::map_to_vector<6>(
        graph::SizesOf(argument), [&](Size size) { return size.Substitute(value_of).fixed(); });
    if (llvm::any_of(shape, [](int64_t size) { return size < 0; })) return false;
    inputs_[argument.getArgNumber()] = fill(shape);
  }
  return true;
}

void TestModel::Return(mlir::ValueRange results) {
  graph::AddSizeChecks(block());
  mlir::func::ReturnOp::create(op_builder_, module_->getLoc(), results);
  function_.setType(op_builder_.getFunctionType(block().getArgumentTypes(), results));
}

std::string TestModel::ToString() {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module_->print(stream, mlir::OpPrintingFlags().elideLargeResourceString());
  return SpellOutSizes(text);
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
  ASSIGN_OR_RETURN(TestRunner runner, TestRunner::Open(artifact, threads));
  return runner.Run(inputs_);
}

absl::StatusOr<HostTensors> TestModel::RunOnQemu(const std::string& arch, const Target& target,
                                                 int threads, const CodegenOptions& options) {
  const mlir::OwningOpRef<mlir::ModuleOp> copy = module_->clone();
  ASSIGN_OR_RETURN(CompiledModel compiled, compiler_.Compile(*copy, target, options));
  return modelc::RunOnQemu(arch, compiled.writer.Finish(), inputs_, threads);
}

}  // namespace modelc
