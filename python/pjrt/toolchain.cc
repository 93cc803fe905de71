#include "python/pjrt/toolchain.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "compiler/compiler.h"
#include "compiler/frontend/stablehlo/outline.h"
#include "runtime/fork_delay.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// A serialised executable is this, its ProgramFacts, and then its artifact.
struct Preface {
  std::array<char, 8> magic = {'m', 'o', 'd', 'e', 'l', 'c', 'X', '1'};
  uint64_t facts_bytes = 0, facts_checksum = 0;
};

absl::StatusOr<Artifact> CompileFor(const Target& target, std::string_view stablehlo) {
  Compiler compiler;
  const DefaultFloatEnvironment for_folding_constants;
  ASSIGN_OR_RETURN(const auto module, compiler.Import(stablehlo, {}));
  ASSIGN_OR_RETURN(CompiledModel compiled, compiler.Compile(*module, target));
  return std::move(compiled).ToArtifact();
}

}  // namespace

absl::StatusOr<Toolchain> Toolchain::FromEnvironment() {
  const ForkDelay delay;
  TargetOptions options;
  std::string settings;
  for (auto [variable, option] : {std::pair{"MODELC_TARGET", &options.name},
                                  {"MODELC_ARCH", &options.arch},
                                  {"MODELC_PRECISION", &options.precision}}) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == 0) continue;
    *option = value;
    absl::StrAppend(&settings, settings.empty() ? "" : " ", variable, "=", value);
  }
  if (const char* value = std::getenv("MODELC_WINOGRAD");
      value != nullptr && *value != 0 && !absl::SimpleAtob(value, &options.winograd)) {
    return absl::InvalidArgumentError(absl::StrCat("MODELC_WINOGRAD=", value, ": use 1 or 0"));
  }
  Toolchain toolchain;
  absl::StatusOr<std::unique_ptr<Target>> target = CreateTarget(options);
  ASSIGN_OR_RETURN(toolchain.target_,
                   settings.empty() ? std::move(target) : About(settings, std::move(target)));
  toolchain.target_digest_ = Digest(options);
  if (options.arch.empty() || options.arch == "host") options.arch = toolchain.target_->arch();
  options.precision = toolchain.target_->precision();
  options.winograd = true;  // Either way, the code runs on the same machine.
  toolchain.machine_digest_ = Digest(options);
  ASSIGN_OR_RETURN(toolchain.cache_, CompileCache::FromEnvironment());
  ASSIGN_OR_RETURN(Artifact empty, CompileFor(*toolchain.target_, "func.func @main() { return }"));
  ASSIGN_OR_RETURN(toolchain.empty_model_, Model::Load(std::move(empty)));
  return toolchain;
}

absl::StatusOr<Program> Toolchain::Compile(std::string_view stablehlo) const {
  const ForkDelay delay;
  ASSIGN_OR_RETURN(const auto outline, stablehlo::OutlineOf(stablehlo, Compiler().context()));
  const CacheKey key{.name = outline.name, .program = outline.digest, .target = target_digest_};
  auto compile = [&] { return CompileFor(*target_, stablehlo); };
  ASSIGN_OR_RETURN(Artifact artifact, About(outline.name, cache_.Get(key, compile)));

  Program program;
  ASSIGN_OR_RETURN(program.model, Load(std::move(artifact)));
  program.facts.set_name(outline.name);
  program.facts.set_fingerprint(Digest(outline.digest + version()));
  program.facts.set_target(machine_digest_);
  program.facts.mutable_token_inputs()->Add(outline.token_inputs.begin(),
                                            outline.token_inputs.end());
  program.facts.mutable_token_outputs()->Add(outline.token_outputs.begin(),
                                             outline.token_outputs.end());
  return program;
}

absl::StatusOr<std::shared_ptr<const Model>> Toolchain::Load(Artifact artifact) const {
  return Model::Load(std::move(artifact), {.emulate = empty_model_->device().traits().emulated});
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
  if (program.facts.target() != machine_digest_) {
    return absl::FailedPreconditionError(absl::StrCat(
        program.facts.name(), " was compiled for ", manifest.target(), " ", manifest.arch(),
        ", with other settings than this process has: set MODELC_TARGET, MODELC_ARCH and "
        "MODELC_PRECISION as they were, or compile it again"));
  }
  ASSIGN_OR_RETURN(program.model, Load(std::move(artifact)));
  return program;
}

std::optional<int64_t> Toolchain::memory_bytes() const { return target_->memory_bytes(); }

std::string Toolchain::version() const {
  return absl::StrCat("modelc ", target_->name(), " ", target_->arch(), " ",
                      Digest(target_digest_ + DigestOfCompiler()));
}

}  // namespace modelc::pjrt
