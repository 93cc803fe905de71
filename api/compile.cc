#include "api/compile.h"

#include <filesystem>

#include "absl/strings/str_format.h"
#include "api/compilation.h"
#include "api/printable.h"
#include "dialects/graph/size_text.h"
#include "dialects/graph/symbols.h"
#include "runtime/fork_delay.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"
#include "runtime/weights/replace.h"

namespace modelc::api {
namespace {

TargetOptions TargetOptionsOf(const CompileOptions& options) {
  return {.name = options.target.empty() ? "cpu" : options.target,
          .arch = options.arch,
          .precision = options.precision,
          .fusion = options.fusion,
          .double_buffering = options.double_buffering,
          .winograd = options.winograd.value_or(false)};
}

// An imported module has all that the code depends on: weights from other files, the shapes, and
// the values of just those inputs that decide shapes.
std::string DigestOf(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  // With any other limit, MLIR would spell out the weights before it dropped them.
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().elideLargeResourceString(0));
  // The integer that encodes an open size means another in each process.
  text = SpellOutSizes(text);
  Sizes symbols;
  module.walk([&](mlir::Operation* op) {
    graph::ForEachOpenSize(op, [&](Size size) { size.AddSymbolsTo(symbols); });
    op->getAttrDictionary().walk([&](mlir::DenseResourceElementsAttr weights) {
      const std::string_view bytes(weights.getData().data(), weights.getData().size());
      for (size_t start = 0; start < bytes.size(); start += kSlabBytes) {
        text += Digest(bytes.substr(start, kSlabBytes));
        LetGo(bytes.substr(start, kSlabBytes));
      }
    });
  });
  for (const Size size : symbols) {
    const auto& [name, number, least, most, typical] = *size.AsSymbol();
    absl::StrAppendFormat(&text, "%s %d %d %d %d", Digest(name), number, least, most, typical);
  }
  return Digest(text);
}

// The first that is set of the options whose effect an artifact does not record.
std::optional<std::string> OptionThatNeedsAModel(const CompileOptions& options) {
  auto spell = [&](Option option) { return Spell(options.spelling, option); };
  if (!options.arch.empty()) return spell(Option::kArch);
  if (options.winograd) return spell(Option::kWinograd);
  if (!options.sizes.shapes.empty()) return spell(Option::kShape);
  if (!options.sizes.dims.empty()) return spell(Option::kDim);
  if (!options.variants.empty()) return spell(Option::kVariant);
  if (!options.donations.empty()) return spell(Option::kDonate);
  if (!options.dump_dir.empty()) return spell(Option::kDumpIr);
  // Only the command has these.
  if (!options.fusion) return "--no-fusion";
  if (!options.double_buffering) return "--no-double-buffering";
  return std::nullopt;
}

absl::StatusOr<Artifact> TakeIfItAgrees(Source& source, const CompileOptions& options) {
  if (const std::optional<std::string> option = OptionThatNeedsAModel(options))
    return CompiledAlready(source, *option);
  ASSIGN_OR_RETURN(Artifact artifact, source.TakeArtifact());
  auto check = [&](Option option, const std::string& compiled, const std::string& given) {
    if (given.empty() || given == compiled) return absl::OkStatus();
    return UsageError(absl::StrFormat(
        "%s is compiled already with %s, so %s cannot change it: give the original model",
        source.name(), Spell(options.spelling, option, Printable(compiled)),
        Spell(options.spelling, option, given)));
  };
  const format::Manifest& manifest = artifact.manifest();
  RETURN_IF_ERROR(check(Option::kTarget, manifest.target(), options.target));
  RETURN_IF_ERROR(check(Option::kPrecision,
                        manifest.precision().empty() ? "f32" : manifest.precision(),
                        options.precision));
  return artifact;
}

}  // namespace

absl::StatusOr<Toolchain> Toolchain::Create(const CompileOptions& options,
                                            std::optional<CompileCache> cache) {
  const ForkDelay delay;
  TargetOptions wanted = TargetOptionsOf(options);
  Toolchain toolchain;
  toolchain.cache_ = std::move(cache);
  if (toolchain.cache_) toolchain.target_digest_ = Digest(wanted);
  ASSIGN_OR_RETURN(toolchain.target_, CreateTarget(wanted));
  if (!toolchain.cache_) return toolchain;

  // A chip file may have changed between its digest and the target's reading of it.
  if (toolchain.target_digest_ != Digest(wanted)) return FileChangedError(wanted.arch);
  // The default architecture depends on the machine's GPU, which nothing else in a key covers.
  toolchain.target_digest_ = Digest(toolchain.target_digest_ + toolchain.target_->arch());
  if (wanted.arch.empty() || wanted.arch == "host") wanted.arch = toolchain.target_->arch();
  wanted.precision = toolchain.target_->precision();
  wanted.winograd = true;  // Either way, the code runs on the same machine.
  toolchain.machine_digest_ = Digest(wanted);
  return toolchain;
}

absl::StatusOr<Artifact> Toolchain::Compile(Source& source, const CompileOptions& options,
                                            const std::optional<std::string>& digest) const {
  const ForkDelay delay;
  const DefaultFloatEnvironment for_folding_constants;
  auto compile = [&]() -> absl::StatusOr<Artifact> {
    ASSIGN_OR_RETURN(const auto compilation, Compilation::Start(source, *target_, options));
    return compilation->ToArtifact();
  };
  if (!cache_ || !options.dump_dir.empty()) return compile();
  CacheKey key{.name = source.is_file() ? std::filesystem::path(source.name()).stem().string()
                                        : source.name(),
               .program = digest.value_or(""),
               .target = target_digest_};
  if (digest) return cache_->Get(key, compile);

  ASSIGN_OR_RETURN(const auto compilation, Compilation::Start(source, *target_, options));
  mlir::OwningOpRef<mlir::ModuleOp> module;
  for (const Variant& variant : compilation->variants()) {
    ASSIGN_OR_RETURN(module, compilation->Import(variant));
    key.program = Digest(key.program + DigestOf(*module));
    if (!variant.name.empty()) key.options += Digest(variant.name);
  }
  RETURN_IF_ERROR(source.CheckWeightsUnchanged());
  // A model without variants need not be imported again.
  const bool has_variants = !key.options.empty();
  if (!has_variants) source.DiscardImported();
  return cache_->Get(key,
                     [&] { return compilation->ToArtifact(has_variants ? nullptr : *module); });
}

absl::StatusOr<Artifact> Compile(Source& source, const CompileOptions& options,
                                 const RunOptions& run, std::optional<CompileCache> cache) {
  if (source.is_artifact()) {
    ASSIGN_OR_RETURN(Artifact artifact, TakeIfItAgrees(source, options));
    RETURN_IF_ERROR(run.Check(artifact.manifest().target()));
    return WithWeights(std::move(artifact), run);
  }
  ASSIGN_OR_RETURN(const Toolchain toolchain, Toolchain::Create(options, std::move(cache)));
  RETURN_IF_ERROR(run.Check(toolchain.target().name()));
  ASSIGN_OR_RETURN(Artifact artifact, toolchain.Compile(source, options));
  return WithWeights(std::move(artifact), run);
}

absl::Status CompiledAlready(const Source& source, const std::string& option) {
  return UsageError(
      absl::StrFormat("%s is compiled already, so %s cannot change it: give the original model",
                      source.name(), option));
}

absl::StatusOr<Artifact> WithWeights(Artifact artifact, const RunOptions& run) {
  if (run.weights.empty()) return artifact;
  return ReplaceWeights(artifact, run.weights);
}

}  // namespace modelc::api
