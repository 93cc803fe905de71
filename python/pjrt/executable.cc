#include "python/pjrt/executable.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "python/pjrt/layouts.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

auto SignatureOf(const auto& ports, const auto& tokens) {
  std::vector<std::optional<TensorSpec>> specs;
  for (const format::Port& port : ports) specs.emplace_back(SpecOf(port));
  for (const size_t token : tokens) specs.emplace(specs.begin() + std::min(token, specs.size()));
  return specs;
}

std::vector<const abi::Text*> LayoutsOf(const auto& signature) {
  std::vector<const abi::Text*> layouts;
  layouts.reserve(signature.size());
  for (const auto& spec : signature) layouts.push_back(LayoutOfRank(spec ? spec->shape.size() : 0));
  return layouts;
}

std::vector<abi::NamedValue> CostsOf(const format::Manifest& manifest) {
  double flops = 0, bytes = 0;
  for (const format::Step& step : manifest.steps()) {
    if (step.has_launch()) flops += manifest.kernels(step.launch().kernel()).flops();
    for (const format::Buffer& buffer : step.launch().buffers()) bytes += buffer.bytes();
  }
  auto cost = [](std::string_view name, float value) {
    return abi::NamedValue{.name = name, .kind = abi::NamedValue::kFloat, .real = value};
  };
  return {cost("flops", flops), cost("bytes accessed", bytes)};
}

}  // namespace

void Executable::Texts::Add(std::string text) {
  sizes.push_back(text.size());
  starts.push_back(owned.emplace_back(std::move(text)).data());
}

Executable::Executable(Program loaded, Assignment devices)
    : launcher_(std::make_shared<Launcher>(std::move(loaded), std::move(devices))),
      inputs_(SignatureOf(program().model->manifest().inputs(), program().facts.token_inputs())),
      outputs_(SignatureOf(program().model->manifest().outputs(), program().facts.token_outputs())),
      input_layouts_(LayoutsOf(inputs_)),
      memory_kinds_(std::max(inputs_.size(), outputs_.size()), Memory::kKind.data()),
      memory_kind_sizes_(memory_kinds_.size(), Memory::kKind.size()),
      costs_(CostsOf(program().model->manifest())) {
  for (const std::optional<TensorSpec>& spec : outputs_) {
    output_types_.push_back(spec ? ElementTypeOf(spec->dtype) : abi::ElementType::kToken);
    output_ranks_.push_back(spec ? spec->shape.size() : 0);
    if (spec) output_sizes_.insert(output_sizes_.end(), spec->shape.begin(), spec->shape.end());
  }
  if (assignment().ids.size() == 1) return;
  auto describe = [](const Signature& signature, const auto& ports, Texts& shardings) {
    auto port = ports.begin();
    for (const auto& spec : signature)
      shardings.Add(SerializeSharding(spec ? *port++ : format::Port()));
  };
  describe(inputs_, program().model->manifest().inputs(), input_shardings_);
  describe(outputs_, program().model->manifest().outputs(), output_shardings_);
}

abi::Ragged<int64_t> Executable::output_shapes() const {
  return {outputs_.size(), output_sizes_.data(), output_ranks_.data()};
}

abi::Ragged<const char*> Executable::Memories(size_t count) const {
  return {count, memory_kinds_.data(), memory_kind_sizes_.data()};
}

abi::CompiledMemory Executable::memory() const {
  const format::Manifest& manifest = program().model->manifest();
  abi::CompiledMemory memory = {};
  memory.code = manifest.code().bytes() + manifest.weights().bytes();
  memory.temporaries = manifest.arena_bytes();
  for (const format::Port& port : manifest.inputs()) {
    memory.inputs += port.bytes();
    if (port.has_donated_to()) memory.donated += port.bytes();
  }
  for (const format::Port& port : manifest.outputs()) memory.outputs += port.bytes();
  memory.peak = memory.inputs + memory.outputs - memory.donated + memory.temporaries;
  memory.total = memory.peak + memory.code;
  return memory;
}

absl::Status Executable::Check(std::span<Buffer* const> inputs, const Device& device) const {
  if (inputs.size() != inputs_.size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it takes %d argument(s), but got %d", inputs_.size(), inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i] && inputs[i]->spec() != *inputs_[i]) {
      return absl::InvalidArgumentError(absl::StrFormat("argument %d must be %s, but is %s", i,
                                                        inputs_[i]->ToString(),
                                                        inputs[i]->spec().ToString()));
    }
    if (&inputs[i]->device() != &device) {
      return absl::InvalidArgumentError(absl::StrFormat("argument %d is on another device", i));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Launcher::Arguments>> Executable::ArgumentsOf(
    const abi::Execute& call) const {
  if (call.device_count != assignment().devices.size() ||
      (call.device != nullptr &&
       (call.device_count != 1 || call.device != assignment().devices[0]))) {
    return absl::InvalidArgumentError("it was compiled for other devices");
  }
  const std::span undonated =
      call.options ? call.options->undonated_inputs.span() : std::span<const int64_t>();
  std::vector<Launcher::Arguments> arguments(call.device_count);
  for (size_t device = 0; device < call.device_count; ++device) {
    const std::span inputs(call.inputs[device], call.input_count);
    RETURN_IF_ERROR(Check(inputs, *assignment().devices[device]));
    arguments[device].reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs_[i])
        arguments[device].push_back({inputs[i], std::ranges::count(undonated, i) == 0});
    }
  }
  return arguments;
}

absl::StatusOr<std::shared_ptr<HostEvent>> Executable::Execute(const abi::Execute& call) const {
  ASSIGN_OR_RETURN(const auto arguments, About(program().facts.name(), ArgumentsOf(call)));
  ASSIGN_OR_RETURN(Launcher::Results results, launcher_->Submit(arguments));

  std::vector<std::unique_ptr<Buffer>> buffers;
  buffers.reserve(call.device_count * outputs_.size());
  auto memory = results.memory.begin();
  for (Device* device : assignment().devices) {
    for (const std::optional<TensorSpec>& spec : outputs_) {
      ASSIGN_OR_RETURN(
          buffers.emplace_back(),
          spec ? std::make_unique<Buffer>(*device, *spec, std::move(*memory++), results.origin)
               : Buffer::Token(*device, results.origin));
    }
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    call.outputs[i / outputs_.size()][i % outputs_.size()] = buffers[i].release();
  }
  return results.origin.done;
}

}  // namespace modelc::pjrt
