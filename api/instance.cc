#include "api/instance.h"

#include <algorithm>

#include "api/shapes.h"
#include "runtime/liveness.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

std::vector<modelc_buffer> BuffersOf(Memories tensors) {
  std::vector<modelc_buffer> buffers;
  buffers.reserve(tensors.size());
  for (const Memory& tensor : tensors) buffers.push_back({tensor.data.get(), tensor.bytes});
  return buffers;
}

bool IsOnHost(const Memory& tensor) { return tensor.place == Place::kHost; }

// Those on the host get a stand-in on the device.
absl::StatusOr<std::vector<Memory>> Stage(const std::shared_ptr<const Model>& model,
                                          Memories tensors) {
  std::vector<Memory> staged(tensors.begin(), tensors.end());
  for (Memory& tensor : staged) {
    if (tensor.is_late()) continue;
    RETURN_IF_ERROR(tensor.WaitForBorrowers());
    if (IsOnHost(tensor)) {
      ASSIGN_OR_RETURN(tensor, Memory::Allocate(model, tensor.bytes));
    } else if (tensor.place != PlaceOf(model->device())) {
      return absl::InvalidArgumentError("an array is on another device than the model");
    }
  }
  return staged;
}

}  // namespace

absl::StatusOr<Instance> Instance::Create(const std::shared_ptr<const Model>& model,
                                          const Options& options) {
  const bool for_time = options.purpose == Purpose::kTime;
  Instance instance;
  instance.model_ = model;
  instance.purpose_ = options.purpose;
  if (DeviceCount(model->manifest()) > 1) {
    ASSIGN_OR_RETURN(instance.ensemble_,
                     Ensemble::Create(model, options.variant, options.queue.threads, for_time));
    instance.needed_inputs_ = instance.ensemble_->needed_inputs();
    return instance;
  }
  ASSIGN_OR_RETURN(instance.context_, Context::Create(model, options.queue));
  RETURN_IF_ERROR(instance.context_->SelectVariant(options.variant));
  instance.needed_inputs_.assign(model->artifact().variant(options.variant).inputs_size(), true);
  if (for_time && instance.simulation() != nullptr) {
    NeededValues needed = ValuesNeededForTiming(model->artifact().ManifestOf(options.variant));
    instance.context_->ComputeOnly(std::move(needed.steps));
    instance.needed_inputs_ = std::move(needed.inputs);
  } else if (for_time && model->device().traits().has_own_memory) {
    ASSIGN_OR_RETURN(instance.resident_, HasOpenInputs(model->artifact().variant(options.variant))
                                             ? PortMemory(*model)
                                             : PortMemory::Allocate(*model, options.variant));
  }
  return instance;
}

bool Instance::IsAllOnHost() const {
  return std::ranges::all_of(inputs_, IsOnHost) && std::ranges::all_of(outputs_, IsOnHost);
}

absl::Status Instance::SetShapes(InputShapes shapes) {
  if (ensemble_) return absl::UnimplementedError("a model for several devices needs fixed shapes");
  RETURN_IF_ERROR(context_->SetInputShapes(shapes));
  return resident_ ? resident_->Resize(*context_->input_sizes()) : absl::OkStatus();
}

absl::Status Instance::SetTensors(Memories inputs, Memories outputs) {
  inputs_ = inputs;
  outputs_ = outputs;
  input_buffers_ = BuffersOf(inputs);
  output_buffers_ = BuffersOf(outputs);
  if (resident_) return resident_->WriteInputs(input_buffers_);
  if (!ensemble_) return absl::OkStatus();
  if (!IsAllOnHost())
    return absl::InvalidArgumentError("a model for several devices takes arrays on the host");
  return ensemble_->WriteInputs(input_buffers_);
}

absl::Status Instance::Run(Profiler* profiler) {
  if (ensemble_) {
    RETURN_IF_ERROR(ensemble_->Run(profiler));
    return keeps_outputs() ? absl::OkStatus() : ensemble_->ReadOutputs(output_buffers_);
  }
  if (resident_) return context_->RunOnDevice(resident_->inputs(), resident_->outputs(), profiler);
  return IsAllOnHost() ? context_->Run(input_buffers_, output_buffers_, profiler)
                       : RunPartlyOnGpu(profiler);
}

absl::StatusOr<HostTensor> Instance::ReadLateOutput(size_t index, DType dtype) const {
  ASSIGN_OR_RETURN(const Context::Output output, context_->GetOutput(index));
  TensorSpec spec{dtype, {output.shape.begin(), output.shape.end()}};
  if (output.buffer.bytes == 0) return HostTensor::Zeros(std::move(spec));
  if (IsAllOnHost()) return HostTensor::CopyOf(std::move(spec), output.buffer.data);
  const HostTensor copy = HostTensor::Zeros(std::move(spec));
  RETURN_IF_ERROR(model_->device().Read(static_cast<DeviceAddress>(output.buffer.data), copy.data(),
                                        output.buffer.bytes));
  return copy;
}

absl::Status Instance::RunPartlyOnGpu(Profiler* profiler) {
  ASSIGN_OR_RETURN(const std::vector<Memory> sources, Stage(model_, inputs_));
  ASSIGN_OR_RETURN(const std::vector<Memory> results, Stage(model_, outputs_));
  const Device& device = model_->device();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!IsOnHost(inputs_[i])) continue;
    RETURN_IF_ERROR(device.Write(inputs_[i].data.get(), sources[i].data.get(), inputs_[i].bytes));
  }
  // The default stream, in which DLPack's producers have been asked to finish their work.
  void* const stream = nullptr;
  RETURN_IF_ERROR(context_->RunOnDevice(BuffersOf(sources), BuffersOf(results), profiler, stream));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!IsOnHost(outputs_[i]) || outputs_[i].is_late()) continue;
    RETURN_IF_ERROR(device.Read(results[i].data.get(), outputs_[i].data.get(), outputs_[i].bytes));
  }
  return absl::OkStatus();
}

}  // namespace modelc::api
