#include "api/files_read.h"

#include "api/options.h"
#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"

namespace modelc::api {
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

absl::Status FilesRead::CheckDestination(const Destination& destination) const {
  const auto& [option, path] = destination;
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return absl::OkStatus();
  for (const File& file : files_) {
    if (fs::equivalent(file.path, path, ignored))
      return UsageError(absl::StrCat(option, " ", path, " would overwrite ", file.what));
  }
  return absl::OkStatus();
}

absl::Status FilesRead::CheckDestinations(std::span<const Destination> destinations) const {
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Destination& destination = destinations[i];
    RETURN_IF_ERROR(CheckDestination(destination));
    for (const Destination& earlier : destinations.first(i)) {
      if (!HaveOneDestination(earlier.path, destination.path)) continue;
      return UsageError(absl::StrCat(earlier.option, " and ", destination.option,
                                     " both name the same file, ", destination.path,
                                     ": give each its own file"));
    }
  }
  return absl::OkStatus();
}

}  // namespace modelc::api
