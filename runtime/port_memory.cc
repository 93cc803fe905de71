#include "runtime/port_memory.h"

#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<PortMemory> PortMemory::Allocate(const Model& model, size_t variant) {
  RunSizes sizes(model.manifest());
  RETURN_IF_ERROR(sizes.Start(model.artifact().variant(variant)));
  PortMemory ports(model);
  RETURN_IF_ERROR(ports.Resize(sizes));
  return ports;
}

PortMemory::PortMemory(const Model& model)
    : model_(&model),
      inputs_(model.manifest().inputs_size()),
      outputs_(model.manifest().outputs_size()),
      input_memory_(inputs_.size()),
      output_memory_(outputs_.size()) {}

absl::Status PortMemory::Resize(const RunSizes& sizes) {
  auto fit = [&](const format::Port& port, GrowingMemory& memory) -> absl::StatusOr<modelc_buffer> {
    const uint64_t bytes = *sizes.BytesOf(port);
    RETURN_IF_ERROR(memory.Reserve(*model_, bytes));
    return modelc_buffer{memory.data(), bytes};
  };
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const format::Port& port = sizes.variant().outputs(i);
    ASSIGN_OR_RETURN(outputs_[i], port.is_late() ? kHeld : fit(port, output_memory_[i]));
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const format::Port& port = sizes.variant().inputs(i);
    ASSIGN_OR_RETURN(inputs_[i], port.has_donated_to() ? outputs_[port.donated_to()]
                                                       : fit(port, input_memory_[i]));
  }
  return absl::OkStatus();
}

void PortMemory::Free() {
  for (GrowingMemory& memory : input_memory_) memory.Free();
  for (GrowingMemory& memory : output_memory_) memory.Free();
}

absl::Status PortMemory::WriteInputs(Buffers host) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [data, bytes] = inputs_[i];
    RETURN_IF_ERROR(model_->device().Write(host[i].data, static_cast<DeviceAddress>(data), bytes));
  }
  return absl::OkStatus();
}

absl::Status PortMemory::ReadOutputs(Buffers host) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const auto& [data, bytes] = outputs_[i];
    RETURN_IF_ERROR(model_->device().Read(static_cast<DeviceAddress>(data), host[i].data, bytes));
  }
  return absl::OkStatus();
}

}  // namespace modelc
