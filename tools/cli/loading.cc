#include "tools/cli/loading.h"

#include <unistd.h>

#include <chrono>
#include <climits>
#include <filesystem>
#include <iostream>
#include <mutex>

#include "absl/strings/str_format.h"
#include "compiler/frontend/conversion.h"
#include "compiler/frontend/onnx/external_data.h"
#include "compiler/text_encoding.h"
#include "dialects/stablehlo/dialects.h"
#include "runtime/atomic_file.h"
#include "runtime/file_kinds.h"
#include "runtime/status_macros.h"
#include "tools/cli/printable.h"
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

bool IsArtifact(std::string_view bytes) { return bytes.starts_with(format::kMagic.substr(0, 4)); }

// A file that is too large to be ONNX, and is no other model either, will be refused. Its ends are
// enough to say why.
absl::StatusOr<Mapping> ReadModel(const std::string& path) {
  ASSIGN_OR_RETURN(Mapping ends, Mapping::OfEndsOfFile(path));
  const std::string_view bytes = ends.bytes();
  const bool has_no_limit = IsArtifact(bytes) || IsText(bytes) || stablehlo::IsProgram(bytes);
  if (bytes.size() > INT_MAX && !has_no_limit) return ends;
  ends = Mapping();
  return Mapping::OfFile(path);
}

absl::Status CheckAgrees(const Flags& flags, const format::Manifest& manifest) {
  auto refuse = [&](const char* flag, const std::string& compiled, const std::string& given) {
    return UsageError(absl::StrFormat(
        "%s is compiled already with %s %s, so %s %s cannot change it: give the original model",
        flags.model, flag, Printable(compiled), flag, given));
  };
  if (flags.has_target && flags.target.name != manifest.target()) {
    return refuse("--target", manifest.target(), flags.target.name);
  }
  const std::string precision = manifest.precision().empty() ? "f32" : manifest.precision();
  if (!flags.target.precision.empty() && flags.target.precision != precision) {
    return refuse("--precision", precision, flags.target.precision);
  }
  return CheckEmulates(flags, manifest.target());
}

absl::StatusOr<std::vector<Variant>> VariantsOf(const Flags& flags,
                                                const std::vector<GivenInput>& inputs) {
  std::vector<Variant> variants;
  for (ShapeFlags own : flags.variants.empty() ? std::vector<ShapeFlags>(1) : flags.variants) {
    if (!own.variant.empty() && own.shapes.empty() && own.dims.empty()) {
      return UsageError("--variant " + own.variant + " needs a --dim or a --shape after it");
    }
    own.shapes.insert(flags.shapes.shapes.begin(), flags.shapes.shapes.end());
    own.dims.insert(flags.shapes.dims.begin(), flags.shapes.dims.end());
    Variant base{own.variant, {.shapes = own.shapes}};
    base.options.inputs = inputs;
    base.options.donations = flags.donations;
    ASSIGN_OR_RETURN(const std::vector<Variant> more, VariantsOver(base, own.dims));
    llvm::append_range(variants, more);
  }
  for (Variant& variant : variants) variant.options.skips_unfit_inputs = variants.size() > 1;
  return variants;
}

absl::StatusOr<size_t> VariantCalled(const std::string& name, const Artifact& artifact) {
  for (size_t index = 0; index < artifact.variant_count(); ++index) {
    if (artifact.variant(index).name() == name) return index;
  }
  return absl::InvalidArgumentError("there is no variant '" + name + "': it has" +
                                    artifact.ListVariants());
}

absl::StatusOr<HostTensor> ConvertWithNotice(const GivenInput& input, const std::string& name,
                                             DType dtype) {
  if (input.tensor.dtype() == dtype) return input.tensor;
  const std::string subject = input.source + ", as input '" + Printable(name) + "'";
  ASSIGN_OR_RETURN(const Converted converted, About(subject, Convert(input.tensor, dtype)));
  std::cerr << "modelc: " << subject << ", is converted from " << NameOf(input.tensor.dtype())
            << " to " << NameOf(dtype);
  if (converted.overflows > 0)
    std::cerr << ", and " << converted.overflows << " element(s) became infinite";
  std::cerr << '\n';
  return converted.tensor;
}

}  // namespace

absl::Status CheckEmulates(const Flags& flags, const std::string& target) {
  return flags.emulate && target != "cuda" ? UsageError("--emulate needs --target cuda")
                                           : absl::OkStatus();
}

absl::Status CreateFolder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? absl::UnavailableError(path + ": cannot make the folder: " + error.message())
               : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Loader>> Loader::Open(const Flags& flags,
                                                     std::optional<std::string_view> contents,
                                                     std::vector<GivenInput> inputs) {
  std::unique_ptr<Loader> loader(new Loader(flags));
  absl::StatusOr<Mapping> file = contents ? Mapping() : ReadModel(flags.model);
  if (file.ok()) loader->contents_ = AsUtf8(contents.value_or(file->bytes()), loader->decoded_);
  loader->is_artifact_ = IsArtifact(loader->contents_);
  loader->NoteFilesRead(/*model_is_a_file=*/!contents);
  RETURN_IF_ERROR(loader->files_read_.CheckDestinations(flags));
  if (!loader->is_artifact_) {
    ASSIGN_OR_RETURN(loader->target_, CreateTarget(flags.target));
    RETURN_IF_ERROR(CheckEmulates(flags, flags.target.name));
  }
  if (const auto why = file.ok() ? std::nullopt : WrongFolder(flags.model))
    return About(flags.model, absl::InvalidArgumentError(*why));
  ASSIGN_OR_RETURN(loader->file_, std::move(file));
  if (loader->is_artifact_ && !flags.compile_flag.empty()) {
    return UsageError(flags.model + " is compiled already, so " + flags.compile_flag +
                      " cannot change it: give the original model");
  }
  if (loader->is_artifact_ && flags.variants.size() > 1) {
    return UsageError(flags.model + " is compiled already, so --variant picks one: give it once");
  }
  loader->inputs_ = std::move(inputs);
  for (const std::string& argument : flags.input_files) {
    ASSIGN_OR_RETURN(const std::vector<GivenInput> more, ReadInputs(argument));
    llvm::append_range(loader->inputs_, more);
  }
  if (!loader->is_artifact_) {
    ASSIGN_OR_RETURN(std::vector<Variant> shapes, VariantsOf(flags, loader->inputs_));
    loader->variants_ = WithPrograms(loader->contents_, std::move(shapes));
    for (Variant& variant : loader->variants_) variant.options.path = contents ? "" : flags.model;
  }
  return loader;
}

void Loader::NoteFilesRead(bool model_is_a_file) {
  if (flags_.target.name == "tpu") files_read_.Add(flags_.target.arch, "the chip file");
  for (const std::string& input : flags_.input_files) {
    files_read_.Add(input, "an input");
    files_read_.Add(input.substr(input.find('=') + 1), "an input");
  }
  if (!model_is_a_file) return;
  files_read_.Add(flags_.model, "the model");
  if (is_artifact_) return;
  for (const std::string& path : onnx::ExternalFilesOf(contents_, flags_.model)) {
    files_read_.Add(path, "the model's weights");
    // The importer shares this object. It reports a file that cannot be opened, if it needs that.
    if (auto file = MappedFile::Open(path); file.ok()) weights_.push_back(*std::move(file));
  }
}

absl::Status Loader::CheckWeightsUnchanged() const {
  for (const auto& file : weights_) RETURN_IF_ERROR(file->CheckUnchanged());
  return absl::OkStatus();
}

absl::Status Loader::CheckIsModel() const {
  if (!is_artifact_) return absl::OkStatus();
  return absl::InvalidArgumentError(flags_.model +
                                    ": this is compiled already: give the original model");
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Loader::Import(const Variant& variant) {
  auto module = About(flags_.model, compiler_.Import(contents_, variant.options, variant.program));
  RETURN_IF_ERROR(CheckWeightsUnchanged());
  return module;
}

absl::StatusOr<CompiledModel> Loader::Compile(mlir::ModuleOp module) {
  RETURN_IF_ERROR(CheckIsModel());
  ProgressLine progress;
  CodegenOptions options{
      .progress = [&](size_t done, size_t total) { progress.Show(done, total); }};
  absl::Status dumped;
  std::mutex dumping;
  if (!flags_.dump_dir.empty()) {
    RETURN_IF_ERROR(CreateFolder(flags_.dump_dir));
    options.dump = [&](const std::string& name, std::string_view text) {
      const std::lock_guard lock(dumping);
      const std::string path = flags_.dump_dir + "/" + name;
      dumped.Update(files_read_.CheckDestination("--dump-ir", path));
      if (dumped.ok()) dumped = WriteFile(path, text);
    };
  }
  absl::StatusOr<CompiledModel> compiled =
      About(flags_.model, module ? compiler_.Compile(module, *target_, options)
                                 : compiler_.Compile(contents_, variants_, *target_, options));
  RETURN_IF_ERROR(dumped);
  RETURN_IF_ERROR(CheckWeightsUnchanged());
  return compiled;
}

absl::StatusOr<Artifact> Loader::ToArtifact(mlir::ModuleOp module) {
  ASSIGN_OR_RETURN(CompiledModel compiled, Compile(module));
  return std::move(compiled).ToArtifact();
}

absl::StatusOr<Artifact> Loader::TakeArtifact() {
  if (is_artifact_) {
    ASSIGN_OR_RETURN(Artifact artifact,
                     About(flags_.model, file_.data() ? Artifact::FromMapping(std::move(file_))
                                                      : Artifact::CopyOf({&contents_, 1})));
    RETURN_IF_ERROR(CheckAgrees(flags_, artifact.manifest()));
    return artifact;
  }
  const Clock::time_point start = Clock::now();
  absl::StatusOr<Artifact> artifact = ToArtifact();
  compile_seconds_ = SecondsSince(start);
  return artifact;
}

absl::StatusOr<std::optional<size_t>> Loader::PickVariant(const Artifact& artifact) const {
  if (is_artifact_ && !flags_.variants.empty()) {
    return About(flags_.model, VariantCalled(flags_.variants[0].variant, artifact));
  }
  if (artifact.variant_count() == 1) return 0;
  if (inputs_.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const format::Port& port : artifact.manifest().inputs()) names.push_back(port.name());
  ASSIGN_OR_RETURN(const auto given, About(flags_.model, MatchInputs(names, inputs_)));
  const auto shapes = llvm::map_to_vector(
      given, [](const GivenInput* input) { return input ? &input->tensor.shape() : nullptr; });
  return About(flags_.model, artifact.FindVariant(shapes));
}

absl::StatusOr<Runner> Loader::OpenRunner(Artifact artifact, Purpose purpose) {
  ASSIGN_OR_RETURN(const std::optional<size_t> variant, PickVariant(artifact));
  if (!variant) {
    std::cerr << "modelc: no --input or --variant picks a variant, so this is the first, "
              << Printable(artifact.variant(0).name()) << '\n';
  }
  ASSIGN_OR_RETURN(
      Runner runner,
      About(flags_.model, Runner::Open(std::move(artifact), flags_.threads, purpose,
                                       {.emulate = flags_.emulate}, variant.value_or(0))));
  if (runner.device().emulated && !std::exchange(announced_emulation_, true)) {
    std::cerr
        << "modelc: emulating the GPU: the kernels' PTX runs on this CPU, at no GPU's speed\n";
  }
  return runner;
}

absl::StatusOr<HostTensors> Loader::InputsFor(const format::Manifest& manifest,
                                              std::vector<bool> needed) const {
  needed.resize(manifest.inputs_size(), true);
  std::vector<std::string> names;
  std::vector<TensorSpec> specs;
  for (const format::Port& port : manifest.inputs()) {
    names.push_back(port.name());
    specs.push_back(WholeSpecOf(port));
  }
  if (flags_.input_files.empty()) {
    if (llvm::is_contained(needed, true))
      std::cerr << "modelc: no --input was given, so the inputs are seeded random numbers\n";
    return RandomInputs(manifest, needed);
  }
  HostTensors inputs(specs.size());
  ASSIGN_OR_RETURN(const auto given, About(flags_.model, MatchInputs(names, inputs_)));
  for (auto [i, name, spec, input] : llvm::enumerate(names, specs, given)) {
    if (input == nullptr && spec.count() == 0) inputs[i] = HostTensor::Zeros(spec);
    if (input == nullptr && (!needed[i] || spec.count() == 0)) continue;
    if (input == nullptr || input->tensor.shape() != spec.shape ||
        !IsConvertible(input->tensor.dtype(), spec.dtype)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s: input '%s' is %s, but %s", flags_.model, name, spec.ToString(),
                          input ? input->source + " gives " + input->tensor.spec().ToString()
                                : "no --input gives it"));
    }
    ASSIGN_OR_RETURN(inputs[i], About(flags_.model, ConvertWithNotice(*input, name, spec.dtype)));
  }
  return inputs;
}

absl::StatusOr<Loaded> Load(const Flags& flags, Purpose purpose) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  ASSIGN_OR_RETURN(Artifact artifact, loader->TakeArtifact());
  ASSIGN_OR_RETURN(Runner runner, loader->OpenRunner(std::move(artifact), purpose));
  ASSIGN_OR_RETURN(HostTensors inputs,
                   loader->InputsFor(runner.manifest(), runner.needed_inputs()));
  RETURN_IF_ERROR(About(flags.model, runner.SetInputs(std::move(inputs))));
  return Loaded{std::move(runner), loader->compile_seconds(), loader->files_read()};
}

}  // namespace modelc::cli
