// Files of weights, which may be as large as the machine's memory.
//
// A page of such a file takes memory from when it is first read. Whoever reads much of a tensor
// does so in slabs, and lets go of each. The tensor itself need not say whether it is in a file.

#ifndef MODELC_COMPILER_MAPPED_FILE_H_
#define MODELC_COMPILER_MAPPED_FILE_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/mapping.h"

namespace modelc {

inline constexpr size_t kSlabBytes = 4 << 20;

// Read-only. Errors name the file.
absl::StatusOr<std::shared_ptr<const Mapping>> MapWeights(const std::string& path);

// If MapWeights gave these bytes, they take no memory until they are read again.
void LetGo(std::string_view bytes);

// a == b, letting go of what it reads.
bool SameBytes(std::string_view a, std::string_view b);

}  // namespace modelc

#endif  // MODELC_COMPILER_MAPPED_FILE_H_
