// modelc check.

#include <iostream>

#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "compiler/diagnostics.h"
#include "compiler/interpreter/interpreter.h"
#include "dialects/graph/symbols.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/comparison.h"
#include "tools/cli/loading.h"

namespace modelc::cli {
namespace {

using api::OwnOutputs;
using api::Printable;
using mlir::func::FuncOp;
using Ops = llvm::SetVector<mlir::Operation*>;

FuncOp FunctionOf(mlir::ModuleOp module) { return *module.getOps<FuncOp>().begin(); }

// The op, and all that its operands and its sizes depend on.
Ops Ancestry(mlir::Operation* op) {
  llvm::DenseMap<int64_t, mlir::Operation*> definers;
  for (mlir::Operation& other : *op->getBlock()) {
    for (const Size symbol : graph::SymbolsDefinedBy(&other)) definers[symbol.encoded()] = &other;
  }
  Ops ops;
  ops.insert(op);
  for (size_t i = 0; i < ops.size(); ++i) {
    for (mlir::Value value : graph::ValuesUsedBy(ops[i])) {
      if (mlir::Operation* producer = value.getDefiningOp()) ops.insert(producer);
    }
    for (const Size symbol : graph::SymbolsUsedBy(ops[i])) {
      if (mlir::Operation* definer = definers.lookup(symbol.encoded())) ops.insert(definer);
    }
  }
  return ops;
}

class Checker {
 public:
  Checker(const Flags& flags, Loader& loader, api::Compilation& compilation, mlir::ModuleOp module)
      : flags_(flags),
        loader_(loader),
        compilation_(compilation),
        module_(module),
        tolerance_(ToleranceOf(module, loader.target())) {}

  absl::Status Run() {
    ASSIGN_OR_RETURN(const std::vector<Comparison> comparisons, Compare(module_.clone()));
    mlir::Operation* terminator = FunctionOf(module_).front().getTerminator();
    for (auto [name, value, comparison] :
         llvm::zip(names_, terminator->getOperands(), comparisons)) {
      if (comparison.mismatch) return Blame(name, value.getDefiningOp(), *comparison.mismatch);
      std::cout << absl::StrFormat("%s: matches, within %.2g of its largest element\n", name,
                                   comparison.error);
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::vector<Comparison>> Compare(const mlir::OwningOpRef<mlir::ModuleOp>& module) {
    ASSIGN_OR_RETURN(Artifact artifact,
                     compilation_.ToArtifact(*mlir::OwningOpRef(module.get().clone())));
    if (!inputs_) {
      ASSIGN_OR_RETURN(inputs_, loader_.InputsFor(artifact.manifest()));
      for (HostTensor& input : *inputs_) input = input.AsReal();
      for (const format::Port& port : artifact.manifest().outputs())
        names_.push_back(Printable(port.name()));
    }
    ASSIGN_OR_RETURN(api::Runner runner,
                     loader_.OpenRunner(std::move(artifact), api::Purpose::kValues));
    RETURN_IF_ERROR(About(flags_.model, runner.SetInputs(*inputs_)));
    RETURN_IF_ERROR(About(flags_.model, runner.Run()));
    const FirstError error(module_.getContext());
    const mlir::FailureOr<HostTensors> wanted =
        interpreter::Run(FunctionOf(*module).front(), *inputs_, flags_.run.seed);
    if (failed(wanted)) return About(flags_.model, error.ToStatus());
    ASSIGN_OR_RETURN(const HostTensors own, OwnOutputs(runner.manifest(), runner.outputs()));
    ASSIGN_OR_RETURN(const HostTensors own_wanted, OwnOutputs(runner.manifest(), *wanted));
    std::vector<Comparison> comparisons;
    for (auto [got, want] : llvm::zip_equal(own, own_wanted)) {
      comparisons.push_back(cli::Compare(got.AsReal(), want, tolerance_));
    }
    return comparisons;
  }

  // A copy of the model that ends at `op`.
  mlir::ModuleOp CutAt(mlir::Operation* op) {
    auto cut = mlir::ModuleOp::create(module_.getLoc());
    mlir::OpBuilder builder(cut.getRegion());
    mlir::Block& whole = *op->getBlock();
    auto function =
        FuncOp::create(builder, cut.getLoc(), "main",
                       builder.getFunctionType(whole.getArgumentTypes(), op->getResultTypes()));
    builder.setInsertionPointToEnd(function.addEntryBlock());
    mlir::IRMapping copies;
    copies.map(whole.getArguments(), function.getArguments());
    const Ops needed = Ancestry(op);
    for (mlir::Operation& original : whole) {
      if (needed.contains(&original)) builder.clone(original, copies);
    }
    mlir::func::ReturnOp::create(builder, cut.getLoc(), function.front().back().getResults());
    return cut;
  }

  // Bisects: a suspect that is right clears its ancestors, and one that is wrong clears the rest.
  absl::Status Blame(const std::string& output, mlir::Operation* culprit, std::string mismatch) {
    llvm::SmallVector<mlir::Operation*> suspects = Ancestry(culprit).takeVector();
    llvm::erase_if(suspects, [&](mlir::Operation* op) {
      return op == culprit || op->getNumOperands() == 0 || op->getNumResults() == 0;
    });
    llvm::sort(suspects,
               [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); });
    while (!suspects.empty()) {
      mlir::Operation* probe = suspects[suspects.size() / 2];
      ASSIGN_OR_RETURN(const std::vector<Comparison> comparisons, Compare(CutAt(probe)));
      const auto wrong =
          llvm::find_if(comparisons, [](const Comparison& c) { return c.mismatch.has_value(); });
      const bool is_right = wrong == comparisons.end();
      if (!is_right) {
        culprit = probe;
        mismatch = *wrong->mismatch;
      }
      const Ops ancestry = Ancestry(probe);
      llvm::erase_if(suspects, [&](mlir::Operation* op) {
        return op == probe || ancestry.contains(op) == is_right;
      });
    }
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s: output '%s' differs from the interpreter by more than %g of its largest element\n"
        "the first op that differs is %s, at %s: %s",
        flags_.model, output, tolerance_, culprit->getName().stripDialect().str(),
        Describe(culprit->getLoc()), mismatch));
  }

  const Flags& flags_;
  Loader& loader_;
  api::Compilation& compilation_;
  mlir::ModuleOp module_;
  double tolerance_;
  std::optional<HostTensors> inputs_;
  std::vector<std::string> names_;  // Of the outputs.
};

}  // namespace

absl::Status Check(const Flags& flags) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  ASSIGN_OR_RETURN(const auto compilation, loader->StartCompilation());
  llvm::ArrayRef<Variant> variants = compilation->variants();
  if (variants.size() > 1 && !flags.input_files.empty()) {
    ASSIGN_OR_RETURN(const Artifact all, compilation->ToArtifact());
    ASSIGN_OR_RETURN(const std::optional<size_t> picked, loader->PickVariant(all));
    if (picked) variants = variants[*picked];
  }
  for (const Variant& variant : variants) {
    if (!variant.name.empty()) std::cout << "variant " << Printable(variant.name) << '\n';
    ASSIGN_OR_RETURN(const auto module, compilation->Import(variant));
    if (graph::DeviceCountOf(*module) > 1)
      return absl::UnimplementedError(flags.model +
                                      ": the interpreter runs only programs for one device");
    const absl::Status verdict = Checker(flags, *loader, *compilation, *module).Run();
    RETURN_IF_ERROR(loader->source().CheckWeightsUnchanged());
    RETURN_IF_ERROR(verdict);
  }
  return absl::OkStatus();
}

}  // namespace modelc::cli
