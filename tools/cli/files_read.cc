#include "tools/cli/files_read.h"

#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"

namespace modelc::cli {
namespace {

namespace fs = std::filesystem;

// Neither file need exist.
bool HaveOneDestination(const std::string& a, const std::string& b) {
  std::error_code error;
  auto resolve = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(DestinationOf(path), error), error);
  };
  return !a.empty() && !b.empty() && resolve(a) == resolve(b) && !error;
}

}  // namespace

void FilesRead::Add(const std::string& path, const char* what) {
  std::error_code is_missing;
  fs::path resolved = fs::canonical(path, is_missing);
  if (!is_missing) files_.push_back({std::move(resolved), what});
}

absl::Status FilesRead::CheckDestination(const std::string& flag, const std::string& path) const {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return absl::OkStatus();
  for (const File& file : files_) {
    if (fs::equivalent(file.path, path, ignored))
      return UsageError(absl::StrCat(flag, " ", path, " would overwrite ", file.what));
  }
  return absl::OkStatus();
}

absl::Status FilesRead::CheckDestinations(const Flags& flags) const {
  RETURN_IF_ERROR(CheckDestination("-o", flags.output));
  for (const auto& [flag, path] : {std::pair{"--header", flags.header}, {"--trace", flags.trace}}) {
    RETURN_IF_ERROR(CheckDestination(flag, path));
    if (HaveOneDestination(flags.output, path)) {
      return UsageError(absl::StrCat("-o and ", flag, " both name the same file, ", path,
                                     ": give each its own file"));
    }
  }
  return absl::OkStatus();
}

}  // namespace modelc::cli
