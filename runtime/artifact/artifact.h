// An .mcx file whose checksums hold, and whose steps stay inside their buffers.

#ifndef MODELC_RUNTIME_ARTIFACT_ARTIFACT_H_
#define MODELC_RUNTIME_ARTIFACT_ARTIFACT_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/artifact/format.h"
#include "runtime/mapping.h"

namespace modelc {

class Artifact {
 public:
  // Errors name the file.
  static absl::StatusOr<Artifact> Open(const std::string& path);
  static absl::StatusOr<Artifact> FromMapping(Mapping file);
  static absl::StatusOr<Artifact> CopyOf(std::span<const std::string_view> pieces);

  const format::Manifest& manifest() const { return manifest_; }
  std::string_view bytes() const { return file_.bytes(); }
  std::string_view code() const { return code_; }
  std::string_view weights() const { return weights_; }

 private:
  Artifact() = default;

  Mapping file_;
  format::Manifest manifest_;
  std::string_view code_, weights_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_ARTIFACT_ARTIFACT_H_
