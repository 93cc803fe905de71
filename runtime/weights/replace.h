// Gives a compiled model other weights, without the compiler.
//
// The manifest lists each named weight, with its places in the weights section or with the reason
// why it has none that could be rewritten. compiler/weight_ledger.h makes that list.

#ifndef MODELC_RUNTIME_WEIGHTS_REPLACE_H_
#define MODELC_RUNTIME_WEIGHTS_REPLACE_H_

#include <string>

#include "absl/status/statusor.h"
#include "runtime/artifact/artifact.h"

namespace modelc {

// A copy of the artifact, in which each tensor of the .safetensors file has replaced the weight of
// its name. A weight that cannot be replaced may be in the file only with the values that it has.
// The error names the file, and lists all the tensors that do not fit.
absl::StatusOr<Artifact> ReplaceWeights(const Artifact& artifact, const std::string& path);

}  // namespace modelc

#endif  // MODELC_RUNTIME_WEIGHTS_REPLACE_H_
