// LLVM's archive writer takes a member as one buffer, and a model's bytes can be gigabytes. It
// reads only the member's headers and symbols, so it is given an object with a hole where the bytes
// belong. The hole's pages are never touched, and take no memory.

#include "tools/cli/linking/static_library.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/raw_ostream.h"
#include "runtime/mapping.h"
#include "runtime/status_macros.h"

namespace modelc::cli {
namespace {

constexpr uint64_t kMaxMemberBytes = 9'999'999'999;  // Its header has room for ten digits.

// Keeps what the writer puts before the member, and after it, but not the member itself.
class WrappingStream : public llvm::raw_ostream {
 public:
  explicit WrappingStream(llvm::StringRef member)
      : raw_ostream(/*unbuffered=*/true), member_(member) {}

  const Wrapping& wrapping() const { return wrapping_; }

 private:
  void write_impl(const char* data, size_t size) override {
    if (data == member_.data()) {
      is_past_member_ = true;
    } else {
      (is_past_member_ ? wrapping_.back : wrapping_.front).append(data, size);
    }
    position_ += size;
  }
  uint64_t current_pos() const override { return position_; }

  llvm::StringRef member_;
  Wrapping wrapping_;
  bool is_past_member_ = false;
  uint64_t position_ = 0;
};

}  // namespace

absl::StatusOr<Wrapping> WrapAsLibrary(uint64_t bytes, const std::string& symbol, Machine machine) {
  const Wrapping object = WrapAsObject(bytes, symbol, machine);
  const uint64_t object_bytes = object.front.size() + bytes + object.back.size();
  if (object_bytes > kMaxMemberBytes) {
    return absl::UnimplementedError(absl::StrFormat(
        "the model takes %.1f GB, and a static library holds under 10: leave out --header, and "
        "load the artifact",
        bytes / 1e9));
  }
  ASSIGN_OR_RETURN(const Mapping hollow, Mapping::Reserve(object_bytes));
  std::ranges::copy(object.front, hollow.data());
  std::ranges::copy(object.back, hollow.data() + object.front.size() + bytes);

  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(hollow.bytes(), "model.o"));
  WrappingStream stream(hollow.bytes());
  if (llvm::Error error = llvm::writeArchiveToStream(
          stream, member, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
          /*Deterministic=*/true, /*Thin=*/false)) {
    return absl::InternalError("cannot make a static library: " + llvm::toString(std::move(error)));
  }
  return Wrapping{stream.wrapping().front + object.front, object.back + stream.wrapping().back};
}

}  // namespace modelc::cli
