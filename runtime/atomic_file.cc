#include "runtime/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "runtime/mapping.h"
#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<StagedFile> StagedFile::Write(const std::string& path,
                                             std::span<const std::string_view> pieces,
                                             bool durable) {
  // Renaming would replace a device or a symbolic link, instead of writing through it.
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  std::string destination = path;
  if (std::filesystem::exists(status)) {
    if (!std::filesystem::is_regular_file(status)) {
      return absl::UnavailableError(path + ": cannot write it: it is not a regular file");
    }
    if (auto resolved = std::filesystem::canonical(path, error); !error) destination = resolved;
  }

  int file = -1;
  std::string temporary;
  for (int attempt = 0; file < 0; ++attempt) {
    temporary = absl::StrCat(destination, ".partial-", getpid(), "-", attempt);
    file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno != EEXIST) return FileError(path, "write it");
  }
  StagedFile staged(destination, temporary);
  const absl::Cleanup close_file = [file] { close(file); };
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = write(file, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) return FileError(path, "write it");
      if (written > 0) piece.remove_prefix(written);
    }
  }
  if (durable && fsync(file) != 0) return FileError(path, "write it");
  return staged;
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status StagedFile::Commit() {
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) return FileError(path_, "write it");
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, std::span<const std::string_view> pieces) {
  ASSIGN_OR_RETURN(StagedFile staged, StagedFile::Write(path, pieces));
  return staged.Commit();
}

}  // namespace modelc
