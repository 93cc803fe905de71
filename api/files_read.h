// The files that a model and its inputs came from, none of which may be written over.

#ifndef MODELC_API_FILES_READ_H_
#define MODELC_API_FILES_READ_H_

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace modelc::api {

struct Destination {
  std::string option;  // What asked for it to be written, for messages.
  std::string path;    // Empty if nothing did.
};

class FilesRead {
 public:
  // `what` is for messages, as in "the model". The working folder may change afterwards.
  void Add(const std::string& path, const char* what);

  // Refuses a path that is one of them, by any name.
  absl::Status CheckDestination(const Destination& destination) const;
  // The same for several, which must also differ from each other.
  absl::Status CheckDestinations(std::span<const Destination> destinations) const;

 private:
  struct File {
    std::filesystem::path path;
    const char* what;
  };

  std::vector<File> files_;
};

}  // namespace modelc::api

#endif  // MODELC_API_FILES_READ_H_
