#include "runtime/context.h"

#include <algorithm>
#include <cstdint>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "runtime/profiler.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

using Ports = google::protobuf::RepeatedPtrField<format::Port>;

int64_t AlignmentOf(DType dtype) { return SizeOf(dtype) / (IsComplex(dtype) ? 2 : 1); }

absl::Status CheckPorts(const char* kind, const Ports& ports, Buffers buffers, size_t alignment) {
  if (std::ssize(buffers) != ports.size()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the model has %d %s(s), but got %d buffer(s)", ports.size(), kind, buffers.size()));
  }
  for (int i = 0; i < ports.size(); ++i) {
    const format::Port& port = ports[i];
    const auto address = reinterpret_cast<uintptr_t>(buffers[i].data);
    if (buffers[i].bytes != port.bytes()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s '%s' is %s, which takes %d bytes, but its buffer has %d", kind,
                          port.name(), SpecOf(port).ToString(), port.bytes(), buffers[i].bytes));
    }
    if (port.bytes() > 0 && (address == 0 || address % AlignmentOf(DType{port.dtype()}) != 0)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the buffer of %s '%s' is null, or not aligned to its elements", kind, port.name()));
    }
    if (port.bytes() > 0 && address % alignment != 0) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the buffer of %s '%s' must start at a multiple of %d bytes", kind,
                          port.name(), alignment));
    }
  }
  return absl::OkStatus();
}

bool Overlap(const modelc_buffer& a, const modelc_buffer& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data);
  const auto second = reinterpret_cast<uintptr_t>(b.data);
  return std::max(first, second) < std::min(first + a.bytes, second + b.bytes);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Context>> Context::Create(std::shared_ptr<const Model> model,
                                                         const QueueOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Context> context, CreateWithoutArena(model, options));
  ASSIGN_OR_RETURN(context->own_arena_, model->Allocate(model->manifest().arena_bytes()));
  context->arena_ = context->own_arena_.get();
  return context;
}

absl::StatusOr<std::unique_ptr<Context>> Context::CreateWithoutArena(
    std::shared_ptr<const Model> model, const QueueOptions& options) {
  std::unique_ptr<Context> context(new Context());
  ASSIGN_OR_RETURN(context->queue_, model->device().CreateQueue(options));
  for (const format::Step& step : model->manifest().steps()) {
    context->arguments_.reserve(step.launch().buffers_size());
  }
  context->model_ = std::move(model);
  return context;
}

void Context::ComputeOnly(std::vector<bool> steps) {
  if (simulation() != nullptr) computing_steps_ = std::move(steps);
}

absl::Status Context::CheckBuffers(Buffers inputs, Buffers outputs, size_t alignment) const {
  const format::Manifest& manifest = model_->manifest();
  RETURN_IF_ERROR(CheckPorts("input", manifest.inputs(), inputs, alignment));
  RETURN_IF_ERROR(CheckPorts("output", manifest.outputs(), outputs, alignment));
  for (size_t i = 0; i < outputs.size(); ++i) {
    auto overlaps = [&](const modelc_buffer& other) { return Overlap(outputs[i], other); };
    auto conflicts = [&](const modelc_buffer& input) {
      if (!overlaps(input)) return false;
      const format::Port& port = manifest.inputs(&input - inputs.data());
      return !port.has_donated_to() || port.donated_to() != i || input.data != outputs[i].data;
    };
    if (std::ranges::any_of(inputs, conflicts) || std::ranges::any_of(outputs.first(i), overlaps)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the buffer of output '%s' overlaps another buffer", manifest.outputs(i).name()));
    }
  }
  return absl::OkStatus();
}

DeviceAddress Context::Resolve(const format::Buffer& buffer, Buffers inputs,
                               Buffers outputs) const {
  switch (buffer.place_case()) {
    case format::Buffer::kInput:
      return static_cast<DeviceAddress>(inputs[buffer.input()].data);
    case format::Buffer::kOutput:
      return static_cast<DeviceAddress>(outputs[buffer.output()].data);
    case format::Buffer::kWeightsOffset:
      return model_->device().weights() + buffer.weights_offset();
    default:
      return arena_ + buffer.arena_offset();
  }
}

bool Context::CopiesInPlace(const format::Step& step, Buffers inputs, Buffers outputs) const {
  return step.has_copy() && Resolve(step.copy().source(), inputs, outputs) ==
                                Resolve(step.copy().destination(), inputs, outputs);
}

absl::Status Context::Issue(const format::Step& step, Buffers inputs, Buffers outputs, int& next) {
  if (step.has_launch()) {
    arguments_.clear();
    for (const format::Buffer& buffer : step.launch().buffers()) {
      arguments_.push_back(Resolve(buffer, inputs, outputs));
    }
    queue_->Launch(step.launch().kernel(), arguments_);
  } else if (step.has_copy()) {
    queue_->Copy(Resolve(step.copy().source(), inputs, outputs),
                 Resolve(step.copy().destination(), inputs, outputs), step.copy().source().bytes());
  } else {
    const format::Branch& branch = step.branch();
    uint32_t choice = 0;
    if (branch.has_selector()) {
      RETURN_IF_ERROR(Finish());
      RETURN_IF_ERROR(model_->device().Read(Resolve(branch.selector(), inputs, outputs), &choice,
                                            branch.selector().bytes()));
    }
    next = branch.targets(std::min<uint32_t>(choice, branch.targets_size() - 1));
  }
  return absl::OkStatus();
}

absl::Status Context::Finish() {
  ASSIGN_OR_RETURN(const uint32_t status, queue_->Finish());
  if (status == kStatusOk) return absl::OkStatus();
  return absl::FailedPreconditionError(
      model_->manifest().kernels(status - AssertionStatus(0)).assertion());
}

absl::Status Context::Run(Buffers inputs, Buffers outputs, Profiler* profiler) {
  if (!model_->device().traits().has_own_memory) return RunOnDevice(inputs, outputs, profiler);
  RETURN_IF_ERROR(CheckBuffers(inputs, outputs, 1));
  return Exclusively([&] { return RunStaged(inputs, outputs, profiler); });
}

absl::Status Context::RunOnDevice(Buffers inputs, Buffers outputs, Profiler* profiler,
                                  std::optional<void*> stream) {
  const DeviceTraits traits = model_->device().traits();
  if (!traits.has_own_memory && stream.value_or(nullptr) != nullptr) {
    return absl::InvalidArgumentError("this device has no streams: pass NULL");
  }
  RETURN_IF_ERROR(CheckBuffers(inputs, outputs, traits.alignment));
  return Exclusively([&] { return Execute(inputs, outputs, profiler, stream); });
}

absl::Status Context::RunIn(DeviceAddress arena, Buffers inputs, Buffers outputs,
                            Profiler* profiler) {
  arena_ = arena;
  return Execute(inputs, outputs, profiler);
}

absl::Status Context::Exclusively(absl::FunctionRef<absl::Status()> run) {
  if (running_.exchange(true)) {
    return absl::InvalidArgumentError("this context is already running: give each thread its own");
  }
  const absl::Cleanup done = [this] { running_ = false; };
  return run();
}

absl::Status Context::RunStaged(Buffers inputs, Buffers outputs, Profiler* profiler) {
  if (!staging_) {
    ASSIGN_OR_RETURN(staging_, PortMemory::Allocate(*model_));
  }
  RETURN_IF_ERROR(staging_->WriteInputs(inputs));
  RETURN_IF_ERROR(Execute(staging_->inputs(), staging_->outputs(), profiler));
  return staging_->ReadOutputs(outputs);
}

absl::Status Context::Execute(Buffers inputs, Buffers outputs, Profiler* profiler,
                              std::optional<void*> stream) {
  queue_->UseStream(stream);
  const auto& steps = model_->manifest().steps();
  if (profiler) profiler->BeginRun();
  for (int next = 0; next < steps.size();) {
    const int step = next++;
    if (CopiesInPlace(steps[step], inputs, outputs)) continue;
    if (!computing_steps_.empty()) simulation()->set_computes_values(computing_steps_[step]);
    if (profiler) profiler->BeginStep(step);
    RETURN_IF_ERROR(Issue(steps[step], inputs, outputs, next));
    if (profiler) {
      RETURN_IF_ERROR(Finish());
      profiler->EndStep(step);
    }
  }
  if (profiler) profiler->EndRun();
  return Finish();
}

}  // namespace modelc
