// Memory on a model's device for all of its inputs and outputs.

#ifndef MODELC_RUNTIME_PORT_MEMORY_H_
#define MODELC_RUNTIME_PORT_MEMORY_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/model.h"
#include "runtime/modelc.h"

namespace modelc {

using Buffers = std::span<const modelc_buffer>;

// A donated input shares the memory of its output.
class PortMemory {
 public:
  static absl::StatusOr<PortMemory> Allocate(const Model& model, size_t variant = 0);

  Buffers inputs() const { return inputs_; }
  Buffers outputs() const { return outputs_; }

  // `host` has a buffer of the right size for each port.
  absl::Status WriteInputs(Buffers host) const;
  absl::Status ReadOutputs(Buffers host) const;

 private:
  explicit PortMemory(const Device& device) : device_(&device) {}

  const Device* device_;
  std::vector<DeviceMemory> memory_;
  std::vector<modelc_buffer> inputs_, outputs_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_PORT_MEMORY_H_
