// Writes a file so that it is either whole or untouched, whatever happens on the way.

#ifndef MODELC_RUNTIME_ATOMIC_FILE_H_
#define MODELC_RUNTIME_ATOMIC_FILE_H_

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace modelc {

// The file that writing to `path` makes or replaces: the end of its symbolic links, which need not
// exist yet.
std::string DestinationOf(const std::string& path);

// A finished file under a temporary name beside its destination. Unless it is committed, it is
// removed on destruction, so several can be staged before any becomes visible.
class StagedFile {
 public:
  // Unless it is `durable`, which waits for the disk, a power cut may leave the file damaged.
  static absl::StatusOr<StagedFile> Write(const std::string& path,
                                          std::span<const std::string_view> pieces,
                                          bool durable = true);

  StagedFile(StagedFile&& other) noexcept
      : path_(std::move(other.path_)), temporary_(std::exchange(other.temporary_, {})) {}
  ~StagedFile();

  absl::Status Commit();

 private:
  StagedFile(std::string path, std::string temporary)
      : path_(std::move(path)), temporary_(std::move(temporary)) {}

  std::string path_;
  std::string temporary_;
};

absl::Status WriteFile(const std::string& path, std::span<const std::string_view> pieces);

inline absl::Status WriteFile(const std::string& path, std::string_view contents) {
  return WriteFile(path, {&contents, 1});
}

}  // namespace modelc

#endif  // MODELC_RUNTIME_ATOMIC_FILE_H_
