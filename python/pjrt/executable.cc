#include "python/pjrt/executable.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

auto SignatureOf(const auto& ports, const auto& tokens) {
  std::vector<std::optional<TensorSpec>> specs;
  for (const format::Port& port : ports) specs.emplace_back(SpecOf(port));
  for (const size_t token : tokens) specs.emplace(specs.begin() + std::min(token, specs.size()));
  return specs;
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

Executable::Executable(Program program, Device& device)
    : program_(std::move(program)),
      devices_{&device},
      inputs_(SignatureOf(program_.model->manifest().inputs(), program_.facts.token_inputs())),
      outputs_(SignatureOf(program_.model->manifest().outputs(), program_.facts.token_outputs())),
      memory_kinds_(std::max(inputs_.size(), outputs_.size()), Memory::kKind.data()),
      memory_kind_sizes_(memory_kinds_.size(), Memory::kKind.size()),
      costs_(CostsOf(program_.model->manifest())) {
  for (const std::optional<TensorSpec>& spec : outputs_) {
    output_types_.push_back(spec ? ElementTypeOf(spec->dtype) : abi::ElementType::kToken);
    output_ranks_.push_back(spec ? spec->shape.size() : 0);
    if (spec) output_sizes_.insert(output_sizes_.end(), spec->shape.begin(), spec->shape.end());
  }
}

Executable::~Executable() {
  for (Device* device : devices_) device->Forget(program_);
}

abi::Ragged<int64_t> Executable::output_shapes() const {
  return {outputs_.size(), output_sizes_.data(), output_ranks_.data()};
}

abi::Ragged<const char*> Executable::Memories(size_t count) const {
  return {count, memory_kinds_.data(), memory_kind_sizes_.data()};
}

abi::CompiledMemory Executable::memory() const {
  const format::Manifest& manifest = program_.model->manifest();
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

absl::Status Executable::Check(std::span<Buffer* const> inputs) const {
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
    if (&inputs[i]->device() != devices_[0]) {
      return absl::InvalidArgumentError(absl::StrFormat("argument %d is on another device", i));
    }
  }
  return absl::OkStatus();
}

absl::Status Executable::Execute(std::span<Buffer* const> inputs,
                                 std::span<const int64_t> undonated, Buffer** outputs) const {
  RETURN_IF_ERROR(Check(inputs));
  const format::Manifest& manifest = program_.model->manifest();
  Device& device = *devices_[0];

  // The ports' inputs, and then their outputs.
  const size_t first_output = manifest.inputs_size();
  std::vector<Allocation> memory;
  memory.reserve(first_output + manifest.outputs_size());
  std::vector<std::pair<Buffer*, int>> donors;  // With their ports.
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i]) continue;
    if (manifest.inputs(memory.size()).has_donated_to() && std::ranges::count(undonated, i) == 0) {
      donors.emplace_back(inputs[i], memory.size());
    }
    ASSIGN_OR_RETURN(memory.emplace_back(), inputs[i]->Hold());
  }
  memory.resize(first_output + manifest.outputs_size());

  // If more than its buffer and this call hold a donor's memory, the program copies it instead.
  for (const auto& [buffer, port] : donors) {
    if (memory[port].use_count() != 2) continue;
    memory[first_output + manifest.inputs(port).donated_to()] = memory[port];
  }
  std::vector<modelc_buffer> ports(memory.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const format::Port& port =
        i < first_output ? manifest.inputs(i) : manifest.outputs(i - first_output);
    if (memory[i] == nullptr) {
      ASSIGN_OR_RETURN(memory[i], device.allocator().Allocate(port.bytes()));
    }
    ports[i] = {memory[i].get(), port.bytes()};
  }
  Allocation arena;
  if (manifest.arena_bytes() > 0) {
    ASSIGN_OR_RETURN(arena, device.allocator().Allocate(manifest.arena_bytes(), /*briefly=*/true));
  }

  for (const auto& [buffer, port] : donors) buffer->Delete();
  bool reached_donated = false;
  const absl::Status status =
      device.Run(program_, arena.get(), std::span(ports).first(first_output),
                 std::span(ports).subspan(first_output), reached_donated);
  if (!status.ok() && !reached_donated) {
    for (const auto& [buffer, port] : donors) buffer->Restore(memory[port]);
  }
  RETURN_IF_ERROR(status);

  std::vector<std::unique_ptr<Buffer>> results(outputs_.size());
  for (size_t i = 0, port = first_output; i < results.size(); ++i) {
    if (outputs_[i]) {
      results[i] = std::make_unique<Buffer>(device, *outputs_[i], std::move(memory[port++]));
    } else {
      ASSIGN_OR_RETURN(results[i], Buffer::Token(device));
    }
  }
  std::ranges::transform(results, outputs, [](auto& result) { return result.release(); });
  return absl::OkStatus();
}

}  // namespace modelc::pjrt
