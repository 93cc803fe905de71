#include "runtime/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace modelc {
namespace {

FileStamp StampOf(const struct stat& facts) {
  return {.device = facts.st_dev,
          .inode = facts.st_ino,
          .links = facts.st_nlink,
          .bytes = static_cast<uint64_t>(facts.st_size),
          .written = {facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec},
          .changed = {facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec}};
}

}  // namespace

absl::Status FileError(const std::string& path, const char* action) {
  const int error = errno;
  return {error == ENOMEM ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kUnavailable,
          absl::StrCat(path, ": cannot ", action, ": ", std::generic_category().message(error))};
}

absl::Status FileChangedError(const std::string& path) {
  return absl::UnavailableError(
      path + ": it changed while it was being read: try again once nothing is writing to it");
}

absl::StatusOr<FileStamp> FileStamp::Of(const std::string& path) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) return FileError(path, "read it");
  return StampOf(facts);
}

bool FileStamp::HasSameContents(const FileStamp& later) const {
  // A writer can set the time of writing back, as `cp -p` does, but not the time of the last
  // change. That one also moves when the file gains or loses a name, which is harmless.
  return device == later.device && inode == later.inode && bytes == later.bytes &&
         written == later.written && (changed == later.changed || links != later.links);
}

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  InputFile file(path);
  file.descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file.descriptor_ < 0) return FileError(path, "open it");
  struct stat facts = {};
  if (fstat(file.descriptor_, &facts) != 0) return FileError(path, "read it");
  if (!S_ISREG(facts.st_mode)) {
    return absl::UnavailableError(absl::StrCat(
        path, S_ISDIR(facts.st_mode) ? ": is a folder, not a file" : ": is not a regular file"));
  }
  file.stamp_ = StampOf(facts);
  return file;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status InputFile::Read(size_t offset, std::span<char> destination) const {
  while (!destination.empty()) {
    const ssize_t count =
        pread(descriptor_, destination.data(), destination.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FileError(path_, "read it");
    if (count == 0) return FileChangedError(path_);
    offset += count;
    destination = destination.subspan(count);
  }
  struct stat facts = {};
  if (fstat(descriptor_, &facts) != 0) return FileError(path_, "read it");
  return stamp_.HasSameContents(StampOf(facts)) ? absl::OkStatus() : FileChangedError(path_);
}

}  // namespace modelc
