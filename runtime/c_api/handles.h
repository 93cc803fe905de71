// What the C API's handles hold, and how its functions report errors.

#ifndef MODELC_RUNTIME_C_API_HANDLES_H_
#define MODELC_RUNTIME_C_API_HANDLES_H_

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/context.h"
#include "runtime/model.h"
#include "runtime/modelc.h"
#include "runtime/status_macros.h"

// NOLINTBEGIN(readability-identifier-naming): these are the C API's names.
struct modelc_model {
  std::shared_ptr<const modelc::Model> model;
  std::vector<std::vector<modelc_port>> inputs, outputs;  // Of each variant.
  modelc_device device;
  std::vector<modelc_weight> weights;
  std::vector<std::vector<const char*>> dimension_names;  // What open ports point to.
};

struct modelc_job {
  std::vector<std::shared_ptr<modelc::Communicator>> devices;  // Null for those of other ranks.
};

struct modelc_context {
  std::shared_ptr<modelc::Communicator> joined;  // It outlives the context's submitted runs.
  std::unique_ptr<modelc::Context> context;
  modelc::DeviceTraits device;
  bool has_open_ports;
  // So that neither a run on tensors nor setting shapes allocates.
  std::vector<modelc_buffer> inputs, outputs;
  std::vector<std::vector<int64_t>> shapes;
  std::atomic<bool> in_use = false;
};

struct modelc_event {
  std::shared_ptr<const modelc::Event> event;
};

struct modelc_tensor {
  std::shared_ptr<const modelc::Model> model;
  modelc::DeviceMemory memory;
  size_t bytes;
  // Whether the host has asked for its address, and so may have queued work on it.
  mutable std::atomic<bool> is_lent = false;
};
// NOLINTEND(readability-identifier-naming)

namespace modelc {

// Turns what `call` returns or throws into an error.
modelc_error* Guarded(absl::FunctionRef<absl::Status()> call) noexcept;

// Refuses a null pointer.
absl::Status Require(const auto* pointer, const char* name) {
  return pointer ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrCat(name, " is NULL"));
}

inline absl::Status ReadShapes(const modelc_shape* given, size_t count,
                               std::vector<std::vector<int64_t>>& shapes) {
  if (count > 0) RETURN_IF_ERROR(Require(given, "inputs"));
  shapes.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const auto [rank, sizes] = given[i];
    if (rank > 0) RETURN_IF_ERROR(Require(sizes, "sizes"));
    shapes[i].assign(sizes, sizes + rank);
  }
  return absl::OkStatus();
}

// The caller's struct may be from an older header, down to `least_bytes`. What it lacks is zero.
template <typename Options>
absl::StatusOr<Options> ReadOptions(const Options* given, size_t least_bytes, const char* type) {
  Options options = {};
  if (given == nullptr) return options;
  if (given->struct_size < least_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("set options->struct_size to sizeof(", type, ")"));
  }
  std::memcpy(&options, given, std::min(given->struct_size, sizeof(options)));
  return options;
}

}  // namespace modelc

#endif  // MODELC_RUNTIME_C_API_HANDLES_H_
