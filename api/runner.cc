#include "api/runner.h"

#include <algorithm>
#include <random>

#include "runtime/liveness.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

std::vector<modelc_buffer> BuffersOf(const HostTensors& tensors) {
  std::vector<modelc_buffer> buffers;
  for (const HostTensor& tensor : tensors)
    buffers.push_back({tensor.data(), tensor.bytes().size()});
  return buffers;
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
  const int threads = options.threads.value_or(0);
  Runner runner;
  runner.options_ = options;
  runner.manifest_ = artifact.ManifestOf(variant);
  ASSIGN_OR_RETURN(runner.model_, Model::Load(std::move(artifact), {.emulate = options.emulate,
                                                                    .spelling = options.spelling}));
  runner.purpose_ = purpose;
  runner.needed_inputs_.assign(runner.manifest().inputs_size(), true);
  if (DeviceCount(runner.manifest()) > 1) {
    ASSIGN_OR_RETURN(runner.ensemble_,
                     Ensemble::Create(runner.model_, variant, threads, purpose == Purpose::kTime));
    runner.needed_inputs_ = runner.ensemble_->needed_inputs();
    return runner;
  }
  ASSIGN_OR_RETURN(runner.context_, Context::Create(runner.model_, {.threads = threads}));
  RETURN_IF_ERROR(runner.context_->SelectVariant(variant));
  runner.timing_only_ = purpose == Purpose::kTime && runner.simulation() != nullptr;
  if (runner.timing_only_) {
    NeededValues needed = ValuesNeededForTiming(runner.manifest());
    runner.context_->ComputeOnly(std::move(needed.steps));
    runner.needed_inputs_ = std::move(needed.inputs);
  } else if (purpose == Purpose::kTime && runner.device().has_own_memory) {
    ASSIGN_OR_RETURN(runner.on_device_, PortMemory::Allocate(*runner.model_, variant));
  }
  return runner;
}

absl::StatusOr<HostTensor> Runner::Untouched(const format::Port& port) const {
  if (!timing_only_) return HostTensor::Zeros(SpecOf(port));
  // The heap may clear what it hands out, and refuses more than the host has.
  ASSIGN_OR_RETURN(const std::shared_ptr<char> memory, model_->Allocate(port.bytes()));
  return HostTensor::View(SpecOf(port), memory.get(), memory);
}

absl::Status Runner::SetInputs(HostTensors inputs) {
  if (on_device_) return on_device_->WriteInputs(BuffersOf(inputs));
  if (ensemble_) {
    for (const format::Port& port : manifest().outputs()) {
      if (purpose_ == Purpose::kValues) outputs_.push_back(HostTensor::Zeros(WholeSpecOf(port)));
    }
    return ensemble_->WriteInputs(BuffersOf(inputs));
  }
  inputs_ = std::move(inputs);
  for (const format::Port& port : manifest().outputs()) {
    ASSIGN_OR_RETURN(outputs_.emplace_back(), Untouched(port));
  }
  for (int i = 0; i < manifest().inputs_size(); ++i) {
    const format::Port& port = manifest().inputs(i);
    if (port.has_donated_to()) {
      const HostTensor& state = outputs_[port.donated_to()];
      if (needed_inputs_[i]) std::ranges::copy(inputs_[i].bytes(), state.data());
      inputs_[i] = state;
    } else if (!needed_inputs_[i]) {
      ASSIGN_OR_RETURN(inputs_[i], Untouched(port));
    }
  }
  input_buffers_ = BuffersOf(inputs_);
  output_buffers_ = BuffersOf(outputs_);
  return absl::OkStatus();
}

absl::Status Runner::Run(Profiler* profiler) {
  if (ensemble_) {
    RETURN_IF_ERROR(ensemble_->Run(profiler));
    return purpose_ == Purpose::kValues ? ensemble_->ReadOutputs(BuffersOf(outputs_))
                                        : absl::OkStatus();
  }
  return on_device_ ? context_->RunOnDevice(on_device_->inputs(), on_device_->outputs(), profiler)
                    : context_->Run(input_buffers_, output_buffers_, profiler);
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
