#include "tools/cli/loading.h"

#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "api/profile.h"
#include "api/shapes.h"
#include "compiler/frontend/conversion.h"
#include "runtime/status_macros.h"
#include "tools/cli/tensor_files.h"

namespace modelc::cli {
namespace {

using api::Printable;
using api::Purpose;
using api::Runner;

absl::StatusOr<size_t> VariantCalled(const std::string& name, const Artifact& artifact) {
  for (size_t index = 0; index < artifact.variant_count(); ++index) {
    if (artifact.variant(index).name() == name) return index;
  }
  return absl::InvalidArgumentError("there is no variant '" + name + "': it has" +
                                    artifact.ListVariants());
}

bool HasOpenInputs(const Artifact& artifact) {
  return llvm::any_of(llvm::seq(artifact.variant_count()),
                      [&](size_t index) { return api::HasOpenInputs(artifact.variant(index)); });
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

absl::StatusOr<std::unique_ptr<Loader>> Loader::Open(const Flags& flags) {
  RETURN_IF_ERROR(flags.profile.Check());
  ASSIGN_OR_RETURN(api::Source source, api::Source::OfFile(flags.model, flags.compile));
  for (const std::string& input : flags.input_files) {
    // It is FILE or NAME=FILE, and a file's own name may hold an equals sign.
    source.files_read().Add(input, "an input");
    source.files_read().Add(input.substr(input.find('=') + 1), "an input");
  }
  source.files_read().Add(flags.run.weights, "the new weights");
  std::vector<api::Destination> destinations = api::DestinationsOf(flags.profile);
  destinations.insert(destinations.end(), {{"-o", flags.output}, {"--header", flags.header}});
  RETURN_IF_ERROR(source.files_read().CheckDestinations(destinations));

  std::unique_ptr<Loader> loader(new Loader(flags, std::move(source)));
  loader->options_.progress = std::bind_front(&ProgressLine::Show, &loader->progress_);
  if (loader->source_.is_artifact()) {
    RETURN_IF_ERROR(loader->TakeVariantAsPick());
    if (flags.output.empty()) std::swap(loader->run_sizes_, loader->options_.sizes);
  }
  for (const std::string& argument : flags.input_files) {
    ASSIGN_OR_RETURN(const std::vector<GivenInput> more, ReadInputs(argument));
    llvm::append_range(loader->options_.inputs, more);
  }
  return loader;
}

absl::Status Loader::TakeVariantAsPick() {
  std::vector<api::NamedSizes>& variants = options_.variants;
  if (variants.size() > 1) {
    return UsageError(flags_.model + " is compiled already, so --variant picks one: give it once");
  }
  // With sizes it asks for a new variant, which api::Compile refuses.
  if (variants.empty() || !variants[0].sizes.empty()) return absl::OkStatus();
  picked_variant_ = variants[0].name;
  variants.clear();
  return absl::OkStatus();
}

absl::StatusOr<Artifact> Loader::TakeArtifact() {
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<Artifact> artifact = api::Compile(source_, options_, flags_.run);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (!source_.is_artifact()) compile_seconds_ = elapsed.count();
  if (artifact.ok() && !run_sizes_.empty() && !HasOpenInputs(*artifact))
    return api::CompiledAlready(source_, run_sizes_.shapes.empty() ? "--dim" : "--shape");
  return artifact;
}

absl::StatusOr<std::unique_ptr<api::Compilation>> Loader::StartCompilation() {
  ASSIGN_OR_RETURN(toolchain_, api::Toolchain::Create(options_));
  RETURN_IF_ERROR(flags_.run.Check(target().name()));
  return api::Compilation::Start(source_, target(), options_);
}

absl::StatusOr<std::optional<size_t>> Loader::PickVariant(const Artifact& artifact) const {
  if (picked_variant_) return About(flags_.model, VariantCalled(*picked_variant_, artifact));
  if (artifact.variant_count() == 1) return 0;
  if (options_.inputs.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const format::Port& port : artifact.manifest().inputs()) names.push_back(port.name());
  ASSIGN_OR_RETURN(const auto given, About(flags_.model, MatchInputs(names, options_.inputs)));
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
  ASSIGN_OR_RETURN(Runner runner, About(flags_.model, Runner::Open(std::move(artifact), flags_.run,
                                                                   purpose, variant.value_or(0))));
  if (runner.instance().device().emulated && !std::exchange(announced_emulation_, true)) {
    std::cerr
        << "modelc: emulating the GPU: the kernels' PTX runs on this CPU, at no GPU's speed\n";
  }
  return runner;
}

absl::StatusOr<std::vector<TensorSpec>> Loader::InputSpecs(const format::Manifest& manifest) const {
  return About(flags_.model,
               api::InputSpecs(manifest, run_sizes_, options_.inputs, options_.spelling));
}

absl::StatusOr<HostTensors> Loader::InputsFor(const format::Manifest& manifest,
                                              std::vector<bool> needed) const {
  needed.resize(manifest.inputs_size(), true);
  std::vector<std::string> names;
  for (const format::Port& port : manifest.inputs()) names.push_back(port.name());
  ASSIGN_OR_RETURN(const std::vector<TensorSpec> specs, InputSpecs(manifest));
  if (flags_.input_files.empty()) {
    if (llvm::is_contained(needed, true))
      std::cerr << "modelc: no --input was given, so the inputs are seeded random numbers\n";
    return api::RandomInputs(specs, needed);
  }
  HostTensors inputs(specs.size());
  ASSIGN_OR_RETURN(const auto given, About(flags_.model, MatchInputs(names, options_.inputs)));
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
                   loader->InputsFor(runner.manifest(), runner.instance().needed_inputs()));
  RETURN_IF_ERROR(About(flags.model, runner.SetInputs(std::move(inputs))));
  return Loaded{std::move(runner), loader->compile_seconds(), loader->source().files_read()};
}

}  // namespace modelc::cli
