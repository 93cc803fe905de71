// Knows, by their content, the files that people hand over by mistake, and what to do about each.
//
// A signature can also occur by chance. So a reader tries first, and asks here only once it fails.
// Nothing here reads more of a file than Mapping::OfEndsOfFile does.

#ifndef MODELC_COMPILER_FILE_KINDS_H_
#define MODELC_COMPILER_FILE_KINDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/spelling.h"

namespace modelc {

// What a file was given as.
enum class FileUse : uint8_t { kModel, kInput, kChip, kArtifact, kCheckpoint };

// Whether it starts without control characters.
bool IsText(std::string_view bytes);

// "this is not a model, but a Git LFS pointer: fetch ...". Nothing if the kind of file suits the
// use, or is unknown.
std::optional<std::string> WrongFile(std::string_view bytes, FileUse use,
                                     Spelling spelling = Spelling::kFlags);
// The same for a folder that was given as a model.
std::optional<std::string> WrongFolder(const std::string& path);
// "a Git LFS pointer: fetch ...", or whatever else a failed download leaves. It is for raw data,
// which has no reader that could fail.
std::optional<std::string> StandIn(std::string_view bytes);

// A reader's failure, with a better message if the file is of the wrong kind.
inline absl::Status Explained(const absl::Status& status, std::string_view bytes, FileUse use,
                              Spelling spelling = Spelling::kFlags) {
  // What a reader finds unsupported, it has understood.
  if (status.ok() || absl::IsUnimplemented(status)) return status;
  const std::optional<std::string> why = WrongFile(bytes, use, spelling);
  return why ? absl::Status(status.code(), *why) : status;
}

template <typename T>
absl::StatusOr<T> Explained(absl::StatusOr<T> result, std::string_view bytes, FileUse use,
                            Spelling spelling = Spelling::kFlags) {
  return result.ok() ? std::move(result) : Explained(result.status(), bytes, use, spelling);
}

}  // namespace modelc

#endif  // MODELC_COMPILER_FILE_KINDS_H_
