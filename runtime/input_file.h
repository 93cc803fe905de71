// A regular file that is being read, and which another program may write to meanwhile.

#ifndef MODELC_RUNTIME_INPUT_FILE_H_
#define MODELC_RUNTIME_INPUT_FILE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace modelc {

// Tells one state of one file from any other.
struct FileStamp {
  static absl::StatusOr<FileStamp> Of(const std::string& path);

  // Whether it is the same file, and nothing has been written to it since.
  bool HasSameContents(const FileStamp& later) const;

  uint64_t device = 0, inode = 0, links = 0, bytes = 0;
  std::pair<int64_t, int64_t> written, changed;  // In seconds and nanoseconds.
};

// Errors name the file.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::string& path);

  InputFile(InputFile&& other) noexcept
      : path_(std::move(other.path_)),
        descriptor_(std::exchange(other.descriptor_, -1)),
        stamp_(std::move(other.stamp_)) {}
  ~InputFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  // From when it was opened.
  const FileStamp& stamp() const { return stamp_; }

  // Fails if the file has been written to since it was opened.
  absl::Status Read(size_t offset, std::span<char> destination) const;

 private:
  explicit InputFile(std::string path) : path_(std::move(path)) {}

  std::string path_;
  int descriptor_ = -1;
  FileStamp stamp_;
};

// The error that errno describes, as "PATH: cannot ACTION: REASON".
absl::Status FileError(const std::string& path, const char* action);
absl::Status FileChangedError(const std::string& path);

}  // namespace modelc

#endif  // MODELC_RUNTIME_INPUT_FILE_H_
