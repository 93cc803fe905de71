#include "runtime/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "runtime/mapping.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

bool Fill(int file, std::span<const std::string_view> pieces, bool durable) {
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = write(file, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) piece.remove_prefix(written);
    }
  }
  return !durable || fsync(file) == 0;
}

// The first free name beside `destination` that `create` succeeds with. Empty after an error.
std::string CreateBeside(const std::filesystem::path& destination,
                         absl::FunctionRef<bool(const char*)> create) {
  constexpr size_t kLongestStem = 230;  // A name has at most 255 bytes.
  const std::string stem =
      destination.parent_path() / destination.filename().string().substr(0, kLongestStem);
  for (int attempt = 0;; ++attempt) {
    std::string name = absl::StrCat(stem, ".partial-", getpid(), "-", attempt);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return "";
  }
}

}  // namespace

std::string DestinationOf(const std::string& path) {
  constexpr int kMostLinks = 40;  // As many as Linux follows.
  std::filesystem::path destination = path;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code is_no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(destination, is_no_link);
    if (is_no_link) break;
    destination = destination.parent_path() / target;
  }
  return destination;
}

absl::StatusOr<StagedFile> StagedFile::Write(const std::string& path,
                                             std::span<const std::string_view> pieces,
                                             bool durable) {
  // Renaming would replace a device or a symbolic link, instead of writing through it.
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  // Such as a loop of links, or a link that the system would not follow.
  if (!std::filesystem::status_known(status))
    return absl::UnavailableError(path + ": cannot write it: " + error.message());
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status))
    return absl::UnavailableError(path + ": cannot write it: it is not a regular file");
  const std::filesystem::path destination = DestinationOf(path);

  int file = -1;
  const absl::Cleanup close_file = [&file] {
    if (file >= 0) close(file);
  };
  auto fill = [&] {
    // Not every file system has permissions.
    if (std::filesystem::exists(status))
      fchmod(file, static_cast<mode_t>(status.permissions() & std::filesystem::perms::all));
    return Fill(file, pieces, durable);
  };

  // A file that has no name until it is whole leaves nothing behind after a kill.
  file = open((destination.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (file >= 0) {
    if (!fill()) return FileError(path, "write it");
    const std::string handle = absl::StrCat("/proc/self/fd/", file);
    const std::string linked = CreateBeside(destination, [&](const char* name) {
      return linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (!linked.empty()) return StagedFile(destination, linked);
    close(file);
  }

  // The file system has no such files, or there is no /proc.
  StagedFile staged(destination, CreateBeside(destination, [&](const char* name) {
                      file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
                      return file >= 0;
                    }));
  if (file < 0 || !fill()) return FileError(path, "write it");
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
