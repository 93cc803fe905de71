#include "tools/cli/loading.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <iostream>
#include <mutex>

#include "absl/strings/str_format.h"
#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"
#include "tools/cli/tensor_files.h"

namespace modelc::cli {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// One line on a terminal, once compiling has taken a while. It is wiped at the end.
class ProgressLine {
 public:
  ~ProgressLine() {
    if (shown_) std::cerr << "\r\033[K";
  }

  void Show(size_t done, size_t total) {
    constexpr double kPatience = 0.5;
    if (!isatty(STDERR_FILENO) || SecondsSince(start_) < kPatience) return;
    std::cerr << absl::StrFormat("\rcompiling: %d of %d kernels\033[K", done, total);
    shown_ = true;
  }

 private:
  Clock::time_point start_ = Clock::now();
  bool shown_ = false;
};

}  // namespace

absl::Status CreateFolder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? absl::UnavailableError(path + ": cannot make the folder: " + error.message())
               : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Loader>> Loader::Open(const Flags& flags) {
  std::unique_ptr<Loader> loader(new Loader(flags));
  ASSIGN_OR_RETURN(loader->target_, CreateTarget(flags.target));
  if (flags.emulate) return UsageError("--emulate needs --target cuda");
  ASSIGN_OR_RETURN(loader->file_, Mapping::OfFile(flags.model));
  loader->is_artifact_ = loader->file_.bytes().starts_with(format::kMagic.substr(0, 4));
  if (loader->is_artifact_ && !flags.compile_flag.empty()) {
    return UsageError(flags.model + " is compiled already, so " + flags.compile_flag +
                      " cannot change it: give the original model");
  }
  for (const std::string& argument : flags.input_files) {
    ASSIGN_OR_RETURN(const std::vector<GivenInput> inputs, ReadInputs(argument));
    llvm::append_range(loader->options_.inputs, inputs);
  }
  return loader;
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Loader::Import() {
  if (is_artifact_)
    return absl::InvalidArgumentError(flags_.model +
                                      ": this is compiled already: give the original model");
  return About(flags_.model, compiler_.Import(file_.bytes(), options_));
}

absl::StatusOr<CompiledModel> Loader::Compile(mlir::ModuleOp module) {
  ProgressLine progress;
  CodegenOptions options{
      .progress = [&](size_t done, size_t total) { progress.Show(done, total); }};
  absl::Status dumped;
  std::mutex dumping;
  if (!flags_.dump_dir.empty()) {
    RETURN_IF_ERROR(CreateFolder(flags_.dump_dir));
    options.dump = [&](const std::string& name, std::string_view text) {
      const std::lock_guard lock(dumping);
      dumped.Update(WriteFile(flags_.dump_dir + "/" + name, text));
    };
  }
  absl::StatusOr<CompiledModel> compiled =
      About(flags_.model, compiler_.Compile(module, *target_, options));
  RETURN_IF_ERROR(dumped);
  return compiled;
}

absl::StatusOr<Artifact> Loader::ToArtifact(mlir::ModuleOp module) {
  ASSIGN_OR_RETURN(CompiledModel compiled, Compile(module));
  return Artifact::CopyOf(compiled.writer.Finish());
}

absl::StatusOr<Artifact> Loader::TakeArtifact() {
  if (is_artifact_) return About(flags_.model, Artifact::FromMapping(std::move(file_)));
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const auto module, Import());
  absl::StatusOr<Artifact> artifact = ToArtifact(*module);
  compile_seconds_ = SecondsSince(start);
  return artifact;
}

absl::StatusOr<HostTensors> Loader::InputsFor(const format::Manifest& manifest) const {
  std::vector<std::string> names;
  std::vector<TensorSpec> specs;
  for (const format::Port& port : manifest.inputs()) {
    names.push_back(port.name());
    specs.push_back(format::SpecOf(port));
  }
  if (flags_.input_files.empty()) {
    if (!specs.empty())
      std::cerr << "modelc: no --input was given, so the inputs are seeded random numbers\n";
    return RandomInputs(specs);
  }
  ASSIGN_OR_RETURN(const auto given, About(flags_.model, MatchInputs(names, options_.inputs)));
  HostTensors inputs;
  for (auto [name, spec, input] : llvm::zip(names, specs, given)) {
    if (input == nullptr || input->tensor.spec() != spec) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s: input '%s' is %s, but %s", flags_.model, name, spec.ToString(),
                          input ? input->source + " gives " + input->tensor.spec().ToString()
                                : "no --input gives it"));
    }
    inputs.push_back(input->tensor);
  }
  return inputs;
}

absl::StatusOr<Loaded> Load(const Flags& flags) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  ASSIGN_OR_RETURN(Artifact artifact, loader->TakeArtifact());
  ASSIGN_OR_RETURN(HostTensors inputs, loader->InputsFor(artifact.manifest()));
  ASSIGN_OR_RETURN(
      Runner runner,
      About(flags.model, Runner::Create(std::move(artifact), std::move(inputs), flags.threads)));
  return Loaded{std::move(runner), loader->compile_seconds()};
}

}  // namespace modelc::cli
