#include "api/runner.h"

#include <algorithm>
#include <random>

#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

// It does not own the bytes.
std::vector<Memory> MemoryOf(const HostTensors& tensors) {
  std::vector<Memory> memory;
  for (const HostTensor& tensor : tensors) {
    memory.push_back({.data = std::shared_ptr<char>(std::shared_ptr<void>(), tensor.data()),
                      .bytes = tensor.bytes().size()});
  }
  return memory;
}

}  // namespace

absl::StatusOr<Runner> Runner::Create(Artifact artifact, HostTensors inputs,
                                      const RunOptions& options) {
  ASSIGN_OR_RETURN(Runner runner, Open(std::move(artifact), options, Purpose::kValues));
  RETURN_IF_ERROR(runner.SetInputs(std::move(inputs)));
  return runner;
}

absl::StatusOr<Runner> Runner::Open(Artifact artifact, const RunOptions& options, Purpose purpose,
                                    size_t variant) {
  format::Manifest manifest = artifact.ManifestOf(variant);
  const DeviceOptions device{.emulate = options.emulate, .spelling = options.spelling};
  ASSIGN_OR_RETURN(const auto model, Model::Load(std::move(artifact), device));
  const QueueOptions queue{.threads = static_cast<int>(options.threads.value_or(0))};
  ASSIGN_OR_RETURN(Instance instance, Instance::Create(model, {variant, purpose, queue}));
  return Runner(std::move(instance), std::move(manifest), options, purpose);
}

absl::StatusOr<HostTensor> Runner::Untouched(const format::Port& port) const {
  if (purpose_ == Purpose::kValues || instance_.simulation() == nullptr)
    return HostTensor::Zeros(WholeSpecOf(port));
  // The heap may clear what it hands out, and refuses more than the host has.
  ASSIGN_OR_RETURN(const std::shared_ptr<char> memory, instance_.model().Allocate(port.bytes()));
  return HostTensor::View(SpecOf(port), memory.get(), memory);
}

absl::Status Runner::SetInputs(HostTensors inputs) {
  if (!instance_.keeps_outputs()) {
    for (const format::Port& port : manifest().outputs()) {
      ASSIGN_OR_RETURN(outputs_.emplace_back(), Untouched(port));
    }
  }
  output_memory_ = MemoryOf(outputs_);
  if (instance_.keeps_inputs()) return instance_.SetTensors(MemoryOf(inputs), output_memory_);

  inputs_ = std::move(inputs);
  for (int i = 0; i < manifest().inputs_size(); ++i) {
    const format::Port& port = manifest().inputs(i);
    const bool is_needed = instance_.needed_inputs()[i];
    if (port.has_donated_to()) {
      const HostTensor& state = outputs_[port.donated_to()];
      if (is_needed) std::ranges::copy(inputs_[i].bytes(), state.data());
      inputs_[i] = state;
    } else if (!is_needed) {
      ASSIGN_OR_RETURN(inputs_[i], Untouched(port));
    }
  }
  input_memory_ = MemoryOf(inputs_);
  return instance_.SetTensors(input_memory_, output_memory_);
}

absl::StatusOr<HostTensors> OwnOutputs(const format::Manifest& manifest, const HostTensors& all) {
  HostTensors own(all.begin(), all.begin() + format::OwnOutputCount(manifest));
  for (size_t i = 0; i < own.size(); ++i) {
    const format::Port& port = manifest.outputs(i);
    if (!port.has_shape_from()) continue;
    const std::optional<TensorSpec> real = RealSpec(port, all[port.shape_from()].Integers());
    if (!real) return absl::InternalError("output '" + port.name() + "' exceeds its bound");
    own[i] = own[i].Reshaped(real->shape);
  }
  return own;
}

HostTensor RandomTensor(const TensorSpec& spec, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  const HostTensor tensor = HostTensor::Zeros(spec), real = tensor.AsReal();
  VisitDType(real.dtype(), [&]<typename T>(T) {
    for (T& element : real.elements<T>()) {
      element = static_cast<T>(IsFloat(real.dtype()) ? normal(random)
                                                     : static_cast<double>(random() % 2));
    }
  });
  return tensor;
}

HostTensors RandomInputs(const format::Manifest& manifest, const std::vector<bool>& needed) {
  HostTensors inputs(manifest.inputs_size());
  for (int i = 0; i < manifest.inputs_size(); ++i) {
    if (needed[i]) inputs[i] = RandomTensor(WholeSpecOf(manifest.inputs(i)), i);
  }
  return inputs;
}

}  // namespace modelc::api
