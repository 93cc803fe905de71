// Memory on a model's device for all of its inputs and outputs.

#ifndef MODELC_RUNTIME_PORT_MEMORY_H_
#define MODELC_RUNTIME_PORT_MEMORY_H_

#include <vector>

#include "absl/status/statusor.h"
#include "runtime/growing_memory.h"
#include "runtime/port_checks.h"

namespace modelc {

// A donated input shares the memory of its output. A late output is left for the context to hold.
class PortMemory {
 public:
  // For a variant whose inputs are fixed.
  static absl::StatusOr<PortMemory> Allocate(const Model& model, size_t variant = 0);

  // It has no memory until it is resized.
  explicit PortMemory(const Model& model);

  // For a run at these sizes. It allocates only for the ports that have outgrown their memory.
  absl::Status Resize(const RunSizes& sizes);
  void Free();

  Buffers inputs() const { return inputs_; }
  Buffers outputs() const { return outputs_; }

  // `host` has a buffer of the right size for each port. No output may be late.
  absl::Status WriteInputs(Buffers host) const;
  absl::Status ReadOutputs(Buffers host) const;

 private:
  const Model* model_;
  std::vector<modelc_buffer> inputs_, outputs_;
  std::vector<GrowingMemory> input_memory_, output_memory_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_PORT_MEMORY_H_
