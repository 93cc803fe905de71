// Page-aligned memory, of a file or fresh, that is returned to the system on destruction.

#ifndef MODELC_RUNTIME_MAPPING_H_
#define MODELC_RUNTIME_MAPPING_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/input_file.h"

namespace modelc {

class Mapping {
 public:
  // A copy of a file's contents, which nothing that later happens to the file can reach. Errors
  // name the file.
  static absl::StatusOr<Mapping> OfFile(const std::string& path);
  // The same with zeros for all but kEndBytes at each end, which tell what kind of file it is.
  static constexpr size_t kEndBytes = 1 << 16;
  static absl::StatusOr<Mapping> OfEndsOfFile(const std::string& path);
  // The file itself, read-only. It shows later writes, and reading past a new end raises SIGBUS.
  static absl::StatusOr<Mapping> ViewOf(const InputFile& file);

  // Writable zeros.
  static absl::StatusOr<Mapping> Allocate(size_t size);
  // The same, but it may exceed the machine's memory, as long as most of it is never touched.
  static absl::StatusOr<Mapping> Reserve(size_t size);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  char* data() const { return data_; }
  std::string_view bytes() const { return {data_, size_}; }

  // Gives back each page whose last byte is in `part`. From then on they read as zeros, or in a
  // view as the file again.
  void Discard(std::string_view part) const;

 private:
  static absl::StatusOr<Mapping> Anonymous(size_t size, int flags);
  Mapping(void* data, size_t size) : data_(static_cast<char*>(data)), size_(size) {}

  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_MAPPING_H_
