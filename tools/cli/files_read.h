// The files that a model and its inputs came from, none of which may be written over.

#ifndef MODELC_TOOLS_CLI_FILES_READ_H_
#define MODELC_TOOLS_CLI_FILES_READ_H_

#include <filesystem>
#include <string>
#include <vector>

#include "tools/cli/flags.h"

namespace modelc::cli {

class FilesRead {
 public:
  // `what` is for messages, as in "the model". The working folder may change afterwards.
  void Add(const std::string& path, const char* what);

  // Refuses a `path` that is one of them, by any name. `flag` is what asked for it to be written.
  absl::Status CheckDestination(const std::string& flag, const std::string& path) const;
  // The same for -o, --header and --trace, which must also differ from each other.
  absl::Status CheckDestinations(const Flags& flags) const;

 private:
  struct File {
    std::filesystem::path path;
    const char* what;
  };

  std::vector<File> files_;
};

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_FILES_READ_H_
