// Checks the buffers that a caller gives for a model's inputs and outputs.

#ifndef MODELC_RUNTIME_PORT_CHECKS_H_
#define MODELC_RUNTIME_PORT_CHECKS_H_

#include <span>

#include "absl/status/statusor.h"
#include "runtime/artifact/artifact.h"
#include "runtime/artifact/sizes.h"
#include "runtime/modelc.h"

namespace modelc {

using Buffers = std::span<const modelc_buffer>;

// In place of an output's buffer, it asks the context to hold that output.
inline constexpr modelc_buffer kHeld = {nullptr, MODELC_HELD};
inline bool IsHeld(const modelc_buffer& buffer) {
  return buffer.data == nullptr && buffer.bytes == MODELC_HELD;
}

bool Overlap(const modelc_buffer& a, const modelc_buffer& b);

// The only variant whose fixed sizes the buffers have.
absl::StatusOr<size_t> VariantFor(const Artifact& artifact, Buffers inputs, Buffers outputs);

// For a run at these sizes. An open output may have more room than it needs.
absl::Status CheckBuffers(const RunSizes& sizes, Buffers inputs, Buffers outputs, size_t alignment);

// Whether an open output, whose size is known by now, fits its buffer.
absl::Status CheckRoom(const RunSizes& sizes, const format::Port& port,
                       const modelc_buffer& buffer);

}  // namespace modelc

#endif  // MODELC_RUNTIME_PORT_CHECKS_H_
