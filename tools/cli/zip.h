// Reads the ZIP archives that numpy.savez and savez_compressed write.

#ifndef MODELC_TOOLS_CLI_ZIP_H_
#define MODELC_TOOLS_CLI_ZIP_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/mapping.h"

namespace modelc::cli {

inline constexpr std::string_view kZipMagic = "PK\x03\x04";

// Gives `take` each entry's name and contents in turn. An archive that would expand past the limit
// is refused before any of it is expanded.
absl::Status ReadZip(std::string_view bytes,
                     absl::FunctionRef<absl::Status(const std::string&, Mapping)> take);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_ZIP_H_
