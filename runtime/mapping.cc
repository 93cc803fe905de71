#include "runtime/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<Mapping> Mapping::OfFile(const std::string& path) {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(Mapping copy, About(path, Allocate(file.stamp().bytes)));
  RETURN_IF_ERROR(file.Read(0, {copy.data_, copy.size_}));
  return copy;
}

absl::StatusOr<Mapping> Mapping::OfEndsOfFile(const std::string& path) {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(Mapping copy, About(path, Reserve(file.stamp().bytes)));
  const size_t bytes = std::min(copy.size_, kEndBytes);
  for (const size_t offset : {size_t{0}, copy.size_ - bytes}) {
    RETURN_IF_ERROR(file.Read(offset, {copy.data_ + offset, bytes}));
  }
  return copy;
}

absl::StatusOr<Mapping> Mapping::ViewOf(const InputFile& file) {
  const size_t size = file.stamp().bytes;
  if (size == 0) return Mapping();
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (data == MAP_FAILED) return FileError(file.path(), "read it");
  return Mapping(data, size);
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
