#include "python/pjrt/toolchain.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "api/compilation.h"
#include "compiler/frontend/stablehlo/outline.h"
#include "runtime/fork_delay.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// A serialised executable is this, its ProgramFacts, and then its artifact.
struct Preface {
  std::array<char, 8> magic = {'m', 'o', 'd', 'e', 'l', 'c', 'X', '1'};
  uint64_t facts_bytes = 0, facts_checksum = 0;
};

const api::CompileOptions& OptionsOfAProgram() {
  static const auto* const kOptions =
      new api::CompileOptions{.spelling = Spelling::kEnvironment, .needs_fixed_sizes = true};
  return *kOptions;
}

absl::StatusOr<api::Toolchain> CompilerFromEnvironment() {
  api::CompileOptions options = OptionsOfAProgram();
  std::string settings;  // For messages.
  for (auto [variable, option] : {std::pair{"MODELC_TARGET", &options.target},
                                  {"MODELC_ARCH", &options.arch},
                                  {"MODELC_PRECISION", &options.precision}}) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == 0) continue;
    *option = value;
    absl::StrAppend(&settings, settings.empty() ? "" : " ", variable, "=", value);
  }
  if (const char* value = std::getenv("MODELC_WINOGRAD");
      value != nullptr && *value != 0 && !absl::SimpleAtob(value, &options.winograd.emplace())) {
    return absl::InvalidArgumentError(absl::StrCat("MODELC_WINOGRAD=", value, ": use 1 or 0"));
  }
  ASSIGN_OR_RETURN(CompileCache cache, CompileCache::FromEnvironment());
  absl::StatusOr<api::Toolchain> compiler = api::Toolchain::Create(options, std::move(cache));
  return settings.empty() ? std::move(compiler) : About(settings, std::move(compiler));
}

// It is no program of the user's, so it stays out of the cache and its log.
absl::StatusOr<Artifact> CompileEmptyProgram(const Target& target) {
  const api::CompileOptions& options = OptionsOfAProgram();
  const api::Source source = api::Source::OfBytes("main", "func.func @main() { return }", options);
  ASSIGN_OR_RETURN(const auto compilation, api::Compilation::Start(source, target, options));
  return compilation->ToArtifact();
}

}  // namespace

absl::StatusOr<Toolchain> Toolchain::FromEnvironment() {
  const ForkDelay delay;
  Toolchain toolchain;
  ASSIGN_OR_RETURN(toolchain.compiler_, CompilerFromEnvironment());
  ASSIGN_OR_RETURN(Artifact empty, CompileEmptyProgram(toolchain.compiler_.target()));
  ASSIGN_OR_RETURN(toolchain.empty_model_,
                   Model::Load(std::move(empty), {.spelling = Spelling::kEnvironment}));
  return toolchain;
}

absl::StatusOr<Program> Toolchain::Compile(std::string_view stablehlo) const {
  const ForkDelay delay;
  ASSIGN_OR_RETURN(const auto outline, stablehlo::OutlineOf(stablehlo, Compiler().context()));
  const api::CompileOptions& options = OptionsOfAProgram();
  api::Source source = api::Source::OfBytes(outline.name, stablehlo, options);
  ASSIGN_OR_RETURN(Artifact artifact, compiler_.Compile(source, options, outline.digest));

  Program program;
  ASSIGN_OR_RETURN(program.model, Load(std::move(artifact)));
  program.facts.set_name(outline.name);
  program.facts.set_fingerprint(Digest(outline.digest + version()));
  program.facts.set_target(compiler_.machine_digest());
  program.facts.mutable_token_inputs()->Add(outline.token_inputs.begin(),
                                            outline.token_inputs.end());
  program.facts.mutable_token_outputs()->Add(outline.token_outputs.begin(),
                                             outline.token_outputs.end());
  return program;
}

absl::StatusOr<std::shared_ptr<const Model>> Toolchain::Load(Artifact artifact) const {
  // A call's results and its arena are allocated before it runs.
  if (!artifact.manifest().expressions().empty())
    return absl::UnimplementedError("the JAX plugin does not support sizes that depend on data");
  return Model::Load(std::move(artifact), {.emulate = empty_model_->device().traits().emulated,
                                           .spelling = Spelling::kEnvironment});
}

std::string Toolchain::Serialize(const Program& program) {
  const std::string facts = program.facts.SerializeAsString();
  const Preface preface{.facts_bytes = facts.size(), .facts_checksum = format::Checksum(facts)};
  std::string bytes(reinterpret_cast<const char*>(&preface), sizeof(preface));
  return std::move(bytes.append(facts).append(program.model->artifact().bytes()));
}

absl::StatusOr<Program> Toolchain::Deserialize(std::string_view bytes) const {
  Preface preface{.magic = {}};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&preface), sizeof(preface)));
  const std::string facts(bytes.substr(0, preface.facts_bytes));
  Program program;
  if (preface.magic != Preface().magic || format::Checksum(facts) != preface.facts_checksum ||
      !program.facts.ParseFromString(facts)) {
    return absl::DataLossError("this is not an executable that modelc serialised, or is damaged");
  }
  bytes.remove_prefix(facts.size());
  ASSIGN_OR_RETURN(Artifact artifact, Artifact::CopyOf({&bytes, 1}));
  const format::Manifest& manifest = artifact.manifest();
  if (program.facts.target() != compiler_.machine_digest()) {
    return absl::FailedPreconditionError(absl::StrCat(
        program.facts.name(), " was compiled for ", manifest.target(), " ", manifest.arch(),
        ", with other settings than this process has: set MODELC_TARGET, MODELC_ARCH and "
        "MODELC_PRECISION as they were, or compile it again"));
  }
  ASSIGN_OR_RETURN(program.model, Load(std::move(artifact)));
  return program;
}

std::optional<int64_t> Toolchain::memory_bytes() const { return compiler_.target().memory_bytes(); }

std::string Toolchain::version() const {
  return absl::StrCat("modelc ", compiler_.target().name(), " ", compiler_.target().arch(), " ",
                      Digest(compiler_.target_digest() + DigestOfCompiler()));
}

}  // namespace modelc::pjrt
