// Wraps bytes as a static library, without copying them and without a system compiler.

#ifndef MODELC_TOOLS_CLI_LINKING_STATIC_LIBRARY_H_
#define MODELC_TOOLS_CLI_LINKING_STATIC_LIBRARY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/linking/elf_object.h"

namespace modelc::cli {

// The library's one member is the object of WrapAsObject.
absl::StatusOr<Wrapping> WrapAsLibrary(uint64_t bytes, const std::string& symbol, Machine machine);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_LINKING_STATIC_LIBRARY_H_
