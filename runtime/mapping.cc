#include "runtime/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace modelc {

absl::Status FileError(const std::string& path, const char* action) {
  const int error = errno;
  return {error == ENOMEM ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kUnavailable,
          absl::StrCat(path, ": cannot ", action, ": ", std::generic_category().message(error))};
}

absl::StatusOr<Mapping> Mapping::OfFile(const std::string& path, Reading reading) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return FileError(path, "open it");
  const absl::Cleanup close_file = [file] { close(file); };
  struct stat facts = {};
  if (fstat(file, &facts) != 0) return FileError(path, "read it");
  if (!S_ISREG(facts.st_mode)) {
    return absl::UnavailableError(absl::StrCat(
        path, S_ISDIR(facts.st_mode) ? ": is a folder, not a file" : ": is not a regular file"));
  }
  if (facts.st_size == 0) return Mapping();
  const int populate = reading == Reading::kAtOnce ? MAP_POPULATE : 0;
  void* data = mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE | populate, file, 0);
  if (data == MAP_FAILED) return FileError(path, "read it");
  return Mapping(data, facts.st_size);
}

absl::StatusOr<Mapping> Mapping::Allocate(size_t size) { return Anonymous(size, 0); }
absl::StatusOr<Mapping> Mapping::Reserve(size_t size) { return Anonymous(size, MAP_NORESERVE); }

absl::StatusOr<Mapping> Mapping::Anonymous(size_t size, int flags) {
  if (size == 0) return Mapping();
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory: needed ", size, " bytes"));
  }
  madvise(data, size, MADV_HUGEPAGE);  // Only advice, so a refusal does not matter.
  return Mapping(data, size);
}

void Mapping::Discard(std::string_view part) const {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t offset = part.data() - data_;
  const size_t begin = offset / page * page, end = (offset + part.size()) / page * page;
  madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace modelc
