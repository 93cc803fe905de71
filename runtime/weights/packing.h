// Repeats, on new values of a weight, the steps that the compiler took to pack the old ones.

#ifndef MODELC_RUNTIME_WEIGHTS_PACKING_H_
#define MODELC_RUNTIME_WEIGHTS_PACKING_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "runtime/artifact/format.h"

namespace modelc {

// Writes row-major `elements` to their place in the weights section. It fails if a step would
// leave its tensors, or the result the section.
absl::Status PackWeight(DType dtype, std::string_view elements, const format::WeightPlace& place,
                        std::span<char> section);

}  // namespace modelc

#endif  // MODELC_RUNTIME_WEIGHTS_PACKING_H_
