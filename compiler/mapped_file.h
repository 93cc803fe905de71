// Files of weights and of inputs, which may be as large as the machine's memory.
//
// A page of such a file takes memory from when it is first read. Whoever reads much of a tensor
// does so in slabs, and lets go of each. The tensor itself need not say whether it is in a file.
//
// Another program may write to the file meanwhile. So a reader calls CheckUnchanged before it hands
// on anything that it made of the bytes. Pages that the file has lost read as zeros: for that, the
// process handles SIGBUS while any such file is open, and passes on the signals that are not
// theirs.

#ifndef MODELC_COMPILER_MAPPED_FILE_H_
#define MODELC_COMPILER_MAPPED_FILE_H_

#include <atomic>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/mapping.h"

namespace modelc {

inline constexpr size_t kSlabBytes = 4 << 20;

// Errors name the file.
class MappedFile {
 public:
  // Callers share one object for as long as the file at `path` stays as it is.
  static absl::StatusOr<std::shared_ptr<const MappedFile>> Open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return view_.bytes(); }

  // Fails unless all that has been read so far is what the file held when it was opened.
  absl::Status CheckUnchanged() const;

 private:
  MappedFile(const InputFile& file, Mapping view)
      : path_(file.path()), stamp_(file.stamp()), view_(std::move(view)) {}

  static void OnBusError(int signal, siginfo_t* fault, void* context);
  friend void LetGo(std::string_view bytes);

  std::string path_;
  FileStamp stamp_;
  Mapping view_;
  mutable std::atomic<bool> lost_pages_ = false;
};

// If these bytes are a MappedFile's, they take no memory until they are read again.
void LetGo(std::string_view bytes);

// a == b, letting go of what it reads.
bool SameBytes(std::string_view a, std::string_view b);

}  // namespace modelc

#endif  // MODELC_COMPILER_MAPPED_FILE_H_
