#include "compiler/compiler.h"

#include "absl/strings/str_format.h"
#include "compiler/diagnostics.h"
#include "compiler/donation.h"
#include "compiler/file_kinds.h"
#include "compiler/frontend/embedding/config.h"
#include "compiler/frontend/embedding/importer.h"
#include "compiler/frontend/onnx/importer.h"
#include "compiler/frontend/stablehlo/importer.h"
#include "compiler/out_of_memory.h"
#include "compiler/weight_pool.h"
#include "dialects/graph/size_checks.h"
#include "dialects/graph/size_text.h"
#include "dialects/stablehlo/dialects.h"
#include "llvm/Support/ThreadPool.h"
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
  options.dump(std::to_string(stage) + "-" + name + ".mlir", SpellOutSizes(text));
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
      ports += std::max<int64_t>(plan::SizeOf(op.getResult(0)).least(), 0);
    }
  }
  if (weights + ports + arena <= *room) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrFormat(
      "the model needs %.4g GB (%.4g of weights, %.4g of inputs and outputs, %.4g of temporaries), "
      "but %s has %.4g GB of memory: use a smaller batch, or a chip with more",
      (weights + ports + arena) / 1e9, weights / 1e9, ports / 1e9, arena / 1e9, target.arch(),
      *room / 1e9));
}

// The importers refuse an open size at the node that cannot take it. This is for all later stages.
auto RefusingOpenSizes(const std::string& stage, auto work) -> decltype(work()) {
  try {
    return work();
  } catch (const SizeError& error) {
    return absl::UnimplementedError(
        absl::StrCat(error.what(), " (in ", stage, "): compile the model for fixed sizes"));
  }
}

mlir::func::FuncOp FunctionOf(mlir::ModuleOp module) {
  return *module.getOps<mlir::func::FuncOp>().begin();
}

auto AboutVariant(const std::string& name, auto result) {
  return name.empty() ? std::move(result) : About("variant " + name, std::move(result));
}

struct Signature {
  std::string name;  // Of the variant.
  mlir::FunctionType type;
};

absl::Status CheckGoTogether(const Signature& a, const Signature& b) {
  if (a.name == b.name)
    return absl::InvalidArgumentError("two variants are called '" + a.name + "'");
  auto refuse = [&](const char* why) {
    return absl::InvalidArgumentError(
        absl::StrFormat("variants '%s' and '%s' %s", a.name, b.name, why));
  };
  const mlir::FunctionType first = a.type, second = b.type;
  if (first.getInputs() == second.getInputs())
    return refuse("have the same input shapes: keep one");
  if (first.getNumInputs() != second.getNumInputs() ||
      first.getNumResults() != second.getNumResults()) {
    return refuse("have different numbers of inputs or outputs: compile each on its own");
  }
  return absl::OkStatus();
}

// The kernels of all variants are linked together, so their names must differ.
void RenameKernels(mlir::ModuleOp module, const std::string& suffix) {
  for (auto kernel : module.getOps<plan::KernelOp>())
    kernel.setSymName(kernel.getSymName().str() + suffix);
  module.walk([&](plan::LaunchOp launch) { launch.setKernel(launch.getKernel().str() + suffix); });
}

// Turns an imported module into a plan. `suffix` ends the names of its kernels and of its dumps.
absl::Status RunPasses(mlir::ModuleOp module, const std::string& suffix, const Target& target,
                       const CodegenOptions& options) {
  mlir::MLIRContext* context = module.getContext();
  const FirstError error(context);
  const Pipeline passes = target.Passes();
  Dump(module, 0, "imported" + suffix, options);
  for (auto [index, pass] : llvm::enumerate(passes)) {
    RequireHeadroom();
    context->enableMultithreading(pass.run_on_kernels != nullptr);
    const auto outcome = RefusingOpenSizes(
        pass.name, [&]() -> absl::StatusOr<mlir::LogicalResult> { return pass.RunOn(module); });
    context->disableMultithreading();
    RETURN_IF_ERROR(outcome.status());
    if (failed(*outcome) || failed(mlir::verify(module)))
      return error.ToStatus(absl::StatusCode::kInternal);
    Dump(module, index + 1, pass.name + suffix, options);
    // As soon as there is a plan, so that no time goes into the kernels of one that cannot run.
    for (const plan::ProgramOp program : module.getOps<plan::ProgramOp>())
      RETURN_IF_ERROR(CheckFits(program, target));
  }
  RenameKernels(module, suffix);
  return absl::OkStatus();
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> ImportByContent(std::string_view model,
                                                                  const ImportOptions& options,
                                                                  std::string_view program,
                                                                  mlir::MLIRContext* context) {
  if (embedding::IsConfig(model)) {
    return embedding::Import(model, program.empty() ? embedding::kLookUp : program, options,
                             context);
  }
  if (!program.empty())
    return absl::InvalidArgumentError("only embedding tables have several programs");
  return stablehlo::IsProgram(model) ? stablehlo::Import(model, options, context)
                                     : onnx::Import(model, options, context);
}

// MLIR's own pool ignores the process's CPU quota, and aborts if a thread cannot start. With this
// one, MLIR takes its locks but starts no thread: CompileEach does that.
class NoThreads : public llvm::ThreadPoolInterface {
 public:
  void wait() override {}
  void wait(llvm::ThreadPoolTaskGroup&) override {}
  unsigned getMaxConcurrency() const override { return 1; }

 private:
  void asyncEnqueue(llvm::unique_function<void()> task, llvm::ThreadPoolTaskGroup*) override {
    task();
  }
};

}  // namespace

Compiler::Compiler() : exhaustions_at_start_(ExhaustionCount()) {
  static auto* const kNoThreads = new NoThreads();
  RequireHeadroom();
  mlir::DialectRegistry registry;
  RegisterDialects(registry);
  context_ = std::make_unique<mlir::MLIRContext>(registry, mlir::MLIRContext::Threading::DISABLED);
  context_->setThreadPool(*kNoThreads);
  context_->disableMultithreading();  // Until there are kernels to work on.
  context_->loadAllAvailableDialects();
  context_->printOpOnDiagnostic(false);
}

Compiler::~Compiler() {
  if (ExhaustionCount() != exhaustions_at_start_) std::ignore = context_.release();
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Compiler::Import(std::string_view model,
                                                                   const ImportOptions& options,
                                                                   std::string_view program) {
  RequireHeadroom();
  auto import = [&] {
    auto module = ImportByContent(model, options, program, context());
    if (module.ok()) graph::AddSizeChecks(FunctionOf(**module).front());
    return module;
  };
  ASSIGN_OR_RETURN(auto module, Explained(RefusingOpenSizes("the import", import), model,
                                          FileUse::kModel, options.spelling));
  // The first pass removes dead ops, so the check after it would miss a fault in one of those.
  if (const FirstError error(context()); failed(mlir::verify(*module)))
    return error.ToStatus(absl::StatusCode::kInternal);
  RETURN_IF_ERROR(Donate(FunctionOf(*module), options.donations));
  return module;
}

absl::StatusOr<CompiledModel> Compiler::Compile(mlir::ModuleOp module, const Target& target,
                                                const CodegenOptions& options) {
  RETURN_IF_ERROR(RunPasses(module, "", target, options));
  return Compile(Plan{.module = module}, target, options);
}

absl::StatusOr<CompiledModel> Compiler::Compile(std::string_view model,
                                                std::span<const Variant> variants,
                                                const Target& target,
                                                const CodegenOptions& options) {
  if (variants.empty()) return absl::InvalidArgumentError("there is no variant to compile");
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> modules;
  std::vector<Signature> signatures;
  std::vector<Plan> plans;
  WeightPool weights(context());
  for (const Variant& variant : variants) {
    // What is wrong with a model's programs is wrong with all of them.
    ASSIGN_OR_RETURN(modules.emplace_back(),
                     AboutVariant(variant.program.empty() ? variant.name : "",
                                  Import(model, variant.options, variant.program)));
    const mlir::ModuleOp module = *modules.back();
    const Signature added{variant.name, FunctionOf(module).getFunctionType()};
    for (const Signature& earlier : signatures) RETURN_IF_ERROR(CheckGoTogether(earlier, added));
    signatures.push_back(added);

    // Each variant gives up its own weights before the next is imported.
    const std::string suffix = variants.size() == 1 ? "" : absl::StrCat("_v", plans.size());
    RETURN_IF_ERROR(AboutVariant(variant.name, RunPasses(module, suffix, target, options)));
    weights.Keep(module);
    plans.push_back({variant.name, module});
  }
  return Compile(plans, target, options);
}

absl::StatusOr<CompiledModel> Compiler::Compile(llvm::ArrayRef<Plan> plans, const Target& target,
                                                const CodegenOptions& options) {
  const FirstError error(context());
  auto failure = [&] { return error.ToStatus(absl::StatusCode::kInternal); };
  llvm::SmallVector<plan::KernelOp> kernels;
  for (Plan each : plans) llvm::append_range(kernels, each.module.getOps<plan::KernelOp>());
  RequireHeadroom();
  context_->enableMultithreading();
  auto code = RefusingOpenSizes("a kernel", [&]() -> absl::StatusOr<Code> {
    mlir::FailureOr<Code> generated = target.Generate(kernels, options);
    if (failed(generated)) return failure();
    return std::move(*generated);
  });
  context_->disableMultithreading();
  RETURN_IF_ERROR(code.status());
  mlir::FailureOr<CompiledModel> compiled = Serialize(plans, target, std::move(*code));
  if (failed(compiled)) return failure();
  return std::move(*compiled);
}

}  // namespace modelc
