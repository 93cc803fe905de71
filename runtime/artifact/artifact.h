// An .mcx file whose checksums hold, and whose steps stay inside their buffers.

#ifndef MODELC_RUNTIME_ARTIFACT_ARTIFACT_H_
#define MODELC_RUNTIME_ARTIFACT_ARTIFACT_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/artifact/format.h"
#include "runtime/mapping.h"

namespace modelc {

class Artifact {
 public:
  // Verifies and keeps a copy, so the file may change afterwards. Errors name the file.
  static absl::StatusOr<Artifact> Open(const std::string& path);
  static absl::StatusOr<Artifact> FromMapping(Mapping file);
  static absl::StatusOr<Artifact> CopyOf(std::span<const std::string_view> pieces);
  // The bytes must outlive the artifact and its copies, and be aligned to kBufferAlignment.
  static absl::StatusOr<Artifact> Borrow(std::string_view bytes);

  // Its ports and steps are those of the first variant.
  const format::Manifest& manifest() const { return *manifest_; }
  std::string_view bytes() const { return bytes_; }
  std::string_view code() const { return code_; }
  std::string_view weights() const { return weights_; }

  // Returns the memory of the weights, unless it is borrowed, to one who has copied them elsewhere.
  // Neither weights() nor bytes() is of use afterwards, in any copy of the artifact.
  void DiscardWeights() const;

  // There is at least one, and all have as many inputs and as many outputs.
  size_t variant_count() const { return 1 + manifest_->more_variants_size(); }
  const format::Variant& variant(size_t index) const {
    return index == 0 ? *first_variant_ : manifest_->more_variants(static_cast<int>(index) - 1);
  }
  // The manifest as it would be with only this variant.
  format::Manifest ManifestOf(size_t variant) const;
  // The first variant whose inputs admit these shapes, among those with the fewest open dimensions.
  // A null shape fits any. The error lists the shapes that there are.
  absl::StatusOr<size_t> FindVariant(std::span<const std::vector<int64_t>> shapes) const;
  absl::StatusOr<size_t> FindVariant(std::span<const std::vector<int64_t>* const> shapes) const;
  // For messages: a new line for each variant, with its name and its inputs.
  std::string ListVariants() const;

 private:
  Artifact() = default;

  static absl::StatusOr<Artifact> Verify(std::string_view bytes);

  // Copies share these.
  std::shared_ptr<const Mapping> file_;  // Null if the bytes are borrowed.
  std::shared_ptr<const format::Manifest> manifest_;
  const format::Variant* first_variant_ = nullptr;  // It lives as long as the manifest.
  std::string_view bytes_, code_, weights_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_ARTIFACT_ARTIFACT_H_
