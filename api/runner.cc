#include "api/runner.h"

#include <algorithm>
#include <random>

#include "api/shapes.h"
#include "llvm/ADT/STLExtras.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

// It does not own the bytes.
Memory MemoryOf(const HostTensor& tensor) {
  return {.data = std::shared_ptr<char>(std::shared_ptr<void>(), tensor.data()),
          .bytes = tensor.bytes().size()};
}

std::vector<Memory> MemoryOf(const HostTensors& tensors) {
  std::vector<Memory> memory;
  for (const HostTensor& tensor : tensors) memory.push_back(MemoryOf(tensor));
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
  const DeviceOptions device{.emulate = options.emulate, .spelling = options.spelling};
  ASSIGN_OR_RETURN(const auto model, Model::Load(std::move(artifact), device));
  const QueueOptions queue{.threads = static_cast<int>(options.threads.value_or(0))};
  ASSIGN_OR_RETURN(Instance instance, Instance::Create(model, {variant, purpose, queue}));
  instance.set_seed(options.seed);
  return Runner(std::move(instance), variant, options, purpose);
}

absl::StatusOr<HostTensor> Runner::Untouched(const format::Port& port) const {
  if (purpose_ == Purpose::kValues || instance_.simulation() == nullptr)
    return HostTensor::Zeros(WholeSpecOf(port));
  // The heap may clear what it hands out, and refuses more than the host has.
  ASSIGN_OR_RETURN(const std::shared_ptr<char> memory, instance_.model().Allocate(port.bytes()));
  return HostTensor::View(SpecOf(port), memory.get(), memory);
}

absl::Status Runner::SetShapesOf(const HostTensors& inputs) {
  const Artifact& artifact = instance_.model().artifact();
  if (artifact.manifest().expressions().empty()) return absl::OkStatus();
  Shapes shapes;
  for (auto [port, input] : llvm::zip(artifact.variant(variant_).inputs(), inputs)) {
    shapes.push_back(input.shape());
    // The interpreter's complex inputs are pairs of floats.
    if (IsComplex(DType{port.dtype()}) && !IsComplex(input.dtype())) shapes.back().pop_back();
  }
  RETURN_IF_ERROR(instance_.SetShapes(shapes));
  manifest_ = artifact.ManifestOf(variant_);
  DescribeAt(*instance_.context()->input_sizes(), manifest_);
  return absl::OkStatus();
}

absl::Status Runner::SetInputs(HostTensors inputs) {
  RETURN_IF_ERROR(SetShapesOf(inputs));
  outputs_.assign(instance_.keeps_outputs() ? 0 : manifest().outputs_size(), HostTensor());
  output_memory_.clear();
  for (auto [port, output] : llvm::zip(manifest().outputs(), outputs_)) {
    if (!port.is_late()) {
      ASSIGN_OR_RETURN(output, Untouched(port));
    }
    output_memory_.push_back(port.is_late() ? Memory::Late() : MemoryOf(output));
  }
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

absl::Status Runner::Run(Profiler* profiler) {
  RETURN_IF_ERROR(instance_.Run(profiler));
  if (purpose_ == Purpose::kTime) return absl::OkStatus();
  for (auto [index, port] : llvm::enumerate(manifest().outputs())) {
    if (!port.is_late()) continue;
    ASSIGN_OR_RETURN(outputs_[index], instance_.ReadLateOutput(index, DType{port.dtype()}));
  }
  return absl::OkStatus();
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

HostTensors RandomInputs(std::span<const TensorSpec> specs, const std::vector<bool>& needed) {
  HostTensors inputs(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (needed[i]) inputs[i] = RandomTensor(specs[i], i);
  }
  return inputs;
}

}  // namespace modelc::api
