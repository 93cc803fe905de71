// What the fuzzers of models share.

#ifndef MODELC_TESTS_FUZZ_IMPORT_H_
#define MODELC_TESTS_FUZZ_IMPORT_H_

#include <string_view>

#include "absl/status/status.h"

namespace modelc::fuzz {

enum class Frontend { kEmbedding, kOnnx, kStablehlo };

// Imports each of the model's programs, and gives an internal error unless what that gives is
// valid. A model for another frontend is refused, so that each fuzzer's corpus stays its own.
absl::Status Import(std::string_view model, Frontend frontend);

}  // namespace modelc::fuzz

#endif  // MODELC_TESTS_FUZZ_IMPORT_H_
