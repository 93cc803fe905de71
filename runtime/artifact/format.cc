#include "runtime/artifact/format.h"

#include <algorithm>
#include <cstddef>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "absl/strings/str_cat.h"
#include "runtime/artifact/variants.h"

namespace modelc::format {

uint64_t Checksum(std::span<const std::string_view> pieces) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  for (std::string_view piece : pieces) XXH3_64bits_update(&state, piece.data(), piece.size());
  return XXH3_64bits_digest(&state);
}

uint64_t Checksum(const Header& header) {
  return XXH3_64bits(&header, offsetof(Header, header_checksum));
}

bool Admits(const Port& port, std::span<const int64_t> shape) {
  return std::ranges::equal(port.shape(), shape,
                            [](int64_t own, int64_t size) { return own == kOpen || own == size; });
}

std::string TypeText(const Port& port) {
  if (!IsOpen(port)) return SpecOf(port).ToString();
  std::string text = absl::StrCat(NameOf(DType{port.dtype()}), "[");
  for (int dim = 0; dim < port.shape_size(); ++dim) {
    absl::StrAppend(
        &text, dim > 0 ? ", " : "",
        port.shape(dim) == kOpen ? port.dimension_names(dim) : absl::StrCat(port.shape(dim)));
  }
  return text + "]";
}

uint64_t VersionFor(const Manifest& manifest) {
  bool counts = false;  // Only a counted loop has parts.
  bool has_seed = false;
  ForEachStep(manifest, [&](const Step& step) {
    counts |= step.branch().has_count();
    has_seed |= step.has_seed();
  });
  if (has_seed || !manifest.expressions().empty()) return 6;
  if (counts || std::ranges::count(manifest.required_features(), kPhasesFeature) > 0) return 5;
  if (std::ranges::count(manifest.required_features(), kTensorMapsFeature) > 0) return 4;
  if (manifest.devices() > 1) return 3;
  const bool has_bounds = OwnOutputCount(manifest) < manifest.outputs_size();
  return has_bounds || !manifest.more_variants().empty() ? 2 : 1;
}

int OwnOutputCount(const Manifest& manifest) {
  uint32_t count = manifest.outputs_size();
  for (const Port& port : manifest.outputs()) {
    if (port.has_shape_from()) count = std::min(count, port.shape_from());
  }
  return static_cast<int>(count);
}

std::optional<TensorSpec> RealSpec(const Port& port, std::span<const int64_t> shape) {
  TensorSpec spec{DType{port.dtype()}, {shape.begin(), shape.end()}};
  if (!spec.IsValid() || static_cast<uint64_t>(spec.bytes()) > port.bytes()) return std::nullopt;
  return spec;
}

}  // namespace modelc::format
