#include "compiler/compiler.h"

#include "absl/strings/str_format.h"
#include "compiler/diagnostics.h"
#include "compiler/frontend/onnx/importer.h"
#include "compiler/frontend/stablehlo/importer.h"
#include "compiler/passes/passes.h"
#include "dialects/stablehlo/dialects.h"
#include "mlir/IR/Verifier.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

void Dump(mlir::ModuleOp module, int stage, const std::string& name,
          const CodegenOptions& options) {
  constexpr int kMaxPrintedBytes = 1024;
  if (!options.dump) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(
      stream, mlir::OpPrintingFlags().enableDebugInfo().elideLargeResourceString(kMaxPrintedBytes));
  options.dump(std::to_string(stage) + "-" + name + ".mlir", text);
}

// A donated input shares the memory of its output.
absl::Status CheckFits(plan::ProgramOp program, const Target& target) {
  const std::optional<int64_t> room = target.memory_bytes();
  if (!room) return absl::OkStatus();
  double weights = 0, ports = 0;
  const double arena = program.getArenaBytes();
  for (mlir::Operation& op : *program.getBody()) {
    auto input = mlir::dyn_cast<plan::InputOp>(op);
    if (mlir::isa<plan::WeightsOp>(op)) weights += plan::BytesOf(op.getResult(0));
    if (mlir::isa<plan::OutputOp>(op) || (input && !input.getDonatedTo())) {
      ports += plan::BytesOf(op.getResult(0));
    }
  }
  if (weights + ports + arena <= *room) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrFormat(
      "the model needs %.4g GB (%.4g of weights, %.4g of inputs and outputs, %.4g of temporaries), "
      "but %s has %.4g GB of memory: use a smaller batch, or an --arch with more",
      (weights + ports + arena) / 1e9, weights / 1e9, ports / 1e9, arena / 1e9, target.arch(),
      *room / 1e9));
}

}  // namespace

Compiler::Compiler() {
  mlir::DialectRegistry registry;
  RegisterDialects(registry);
  context_.appendDialectRegistry(registry);
  context_.loadAllAvailableDialects();
  context_.printOpOnDiagnostic(false);
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Compiler::Import(std::string_view model,
                                                                   const ImportOptions& options) {
  if (model.empty()) return absl::InvalidArgumentError("the file is empty");
  if (model.starts_with("version https://git-lfs")) {
    return absl::InvalidArgumentError(
        "this is a Git LFS pointer: fetch the model with `git lfs pull`");
  }
  if (stablehlo::IsProgram(model)) return stablehlo::Import(model, options, &context_);
  return onnx::Import(model, options, &context_);
}

absl::StatusOr<CompiledModel> Compiler::Compile(mlir::ModuleOp module, const Target& target,
                                                const CodegenOptions& options) {
  const FirstError error(&context_);
  auto failure = [&] { return error.ToStatus(absl::StatusCode::kInternal); };
  Dump(module, 0, "imported", options);
  for (auto [index, pass] : llvm::enumerate(kPasses)) {
    if (failed(pass.RunOn(module, target)) || failed(mlir::verify(module))) return failure();
    Dump(module, index + 1, pass.name, options);
  }
  RETURN_IF_ERROR(CheckFits(*module.getOps<plan::ProgramOp>().begin(), target));
  mlir::FailureOr<Code> code =
      target.Generate(llvm::to_vector(module.getOps<plan::KernelOp>()), options);
  if (failed(code)) return failure();
  mlir::FailureOr<CompiledModel> compiled = Serialize(module, target, std::move(*code));
  if (failed(compiled)) return failure();
  return std::move(*compiled);
}

}  // namespace modelc
