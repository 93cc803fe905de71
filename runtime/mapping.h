// Page-aligned memory, of a file or fresh, that is returned to the system on destruction.

#ifndef MODELC_RUNTIME_MAPPING_H_
#define MODELC_RUNTIME_MAPPING_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace modelc {

class Mapping {
 public:
  enum class Reading { kAtOnce, kOnDemand };

  // A file's contents, read-only. Errors name the file.
  static absl::StatusOr<Mapping> OfFile(const std::string& path,
                                        Reading reading = Reading::kAtOnce);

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

  // Gives back each page whose last byte is in `part`. From then on they read as the file again, or
  // as zeros.
  void Discard(std::string_view part) const;

 private:
  static absl::StatusOr<Mapping> Anonymous(size_t size, int flags);
  Mapping(void* data, size_t size) : data_(static_cast<char*>(data)), size_(size) {}

  char* data_ = nullptr;
  size_t size_ = 0;
};

// The error that errno describes, as "PATH: cannot ACTION: REASON".
absl::Status FileError(const std::string& path, const char* action);

}  // namespace modelc

#endif  // MODELC_RUNTIME_MAPPING_H_
