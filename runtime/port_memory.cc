#include "runtime/port_memory.h"

#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<PortMemory> PortMemory::Allocate(const Model& model, size_t variant) {
  PortMemory ports(model.device());
  auto allocate = [&](const format::Port& port) -> absl::StatusOr<modelc_buffer> {
    ASSIGN_OR_RETURN(ports.memory_.emplace_back(), model.Allocate(port.bytes()));
    return modelc_buffer{ports.memory_.back().get(), port.bytes()};
  };
  for (const format::Port& port : model.artifact().variant(variant).outputs()) {
    ASSIGN_OR_RETURN(ports.outputs_.emplace_back(), allocate(port));
  }
  for (const format::Port& port : model.artifact().variant(variant).inputs()) {
    ASSIGN_OR_RETURN(ports.inputs_.emplace_back(),
                     port.has_donated_to() ? ports.outputs_[port.donated_to()] : allocate(port));
  }
  return ports;
}

absl::Status PortMemory::WriteInputs(Buffers host) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [data, bytes] = inputs_[i];
    RETURN_IF_ERROR(device_->Write(host[i].data, static_cast<DeviceAddress>(data), bytes));
  }
  return absl::OkStatus();
}

absl::Status PortMemory::ReadOutputs(Buffers host) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const auto& [data, bytes] = outputs_[i];
    RETURN_IF_ERROR(device_->Read(static_cast<DeviceAddress>(data), host[i].data, bytes));
  }
  return absl::OkStatus();
}

}  // namespace modelc
