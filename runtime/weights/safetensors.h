// Reads a .safetensors file: the length of a JSON header, the header, and then the tensors' data.

#ifndef MODELC_RUNTIME_WEIGHTS_SAFETENSORS_H_
#define MODELC_RUNTIME_WEIGHTS_SAFETENSORS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/tensor_spec.h"

namespace modelc {

struct Safetensor {
  std::string name;
  TensorSpec spec;
  std::string_view bytes;  // In the file. They need not be aligned.
};

// Whether the file starts as one does.
bool IsSafetensors(std::string_view file);

// In the header's order. No name appears twice.
absl::StatusOr<std::vector<Safetensor>> ParseSafetensors(std::string_view file);

}  // namespace modelc

#endif  // MODELC_RUNTIME_WEIGHTS_SAFETENSORS_H_
