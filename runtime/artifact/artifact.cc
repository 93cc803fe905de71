#include "runtime/artifact/artifact.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "absl/strings/str_join.h"
#include "runtime/artifact/consistency.h"
#include "runtime/artifact/parsed.h"
#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

using format::Header;
using format::Manifest;
using format::Variant;

absl::Status Damaged(const std::string& why) {
  return absl::DataLossError("the artifact is damaged (" + why + "): copy or compile it again");
}

absl::StatusOr<Header> ReadHeader(std::string_view file) {
  if (file.empty())
    return absl::DataLossError("the file is empty, where a modelc artifact should be");
  // The rest of the magic is there to be mangled by a transfer as text, which the checksum finds.
  if (!file.starts_with(format::kMagic.substr(0, 4))) {
    return absl::DataLossError(
        "this is not a modelc artifact: `modelc inspect` says what it is, and `modelc compile` "
        "makes one");
  }
  Header header{};
  if (file.size() < sizeof(header)) return Damaged("it is cut short");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.header_checksum != format::Checksum(header)) {
    return Damaged("its header fails its checksum");
  }
  if (header.version > format::kVersion) {
    return absl::DataLossError(
        Format("the artifact has format version %d, but this modelc reads up to %d: upgrade modelc",
               header.version, format::kVersion));
  }
  if (header.file_bytes != file.size()) {
    return Damaged(Format("it %s: %d bytes instead of %d",
                          file.size() < header.file_bytes ? "is cut short" : "has grown",
                          file.size(), header.file_bytes));
  }
  return header;
}

absl::Status CheckHeaderOfFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Mapping ends, Mapping::OfEndsOfFile(path));
  return About(path, ReadHeader(ends.bytes()).status());
}

// Returns the `bytes` at `offset`, and moves `offset` past their padding.
absl::StatusOr<std::string_view> ReadPart(std::string_view file, uint64_t& offset, uint64_t bytes,
                                          uint64_t checksum, const std::string& name) {
  const uint64_t end = format::AlignUp(offset + bytes, format::kPageBytes);
  if (bytes > file.size() || end > file.size() ||
      format::Checksum(file.substr(offset, end - offset)) != checksum) {
    return Damaged("the checksum of its " + name + " fails");
  }
  return file.substr(std::exchange(offset, end), bytes);
}

bool IsValid(const Artifact& artifact) {
  if (!HasValidTables(artifact.manifest())) return false;
  for (size_t index = 0; index < artifact.variant_count(); ++index) {
    if (!IsValid(artifact.manifest(), artifact.variant(index))) return false;
  }
  return true;
}

// `shape_of` gives a pointer to each input's shape, which is null if any will do. A variant that
// was compiled for just those shapes comes before one that is open.
absl::StatusOr<size_t> FindVariantFor(const Artifact& artifact, const auto& shapes, auto shape_of) {
  const int inputs = artifact.manifest().inputs_size();
  if (std::ssize(shapes) != inputs) {
    return absl::InvalidArgumentError(
        Format("the model has %d input(s), but got %d shape(s)", inputs, shapes.size()));
  }
  auto fits = [&](const format::Port& port, const auto& given) {
    return shape_of(given) == nullptr || Admits(port, *shape_of(given));
  };
  std::optional<size_t> best;
  int64_t fewest_open = INT64_MAX;
  for (size_t index = 0; index < artifact.variant_count() && fewest_open > 0; ++index) {
    const auto& ports = artifact.variant(index).inputs();
    if (!std::equal(ports.begin(), ports.end(), shapes.begin(), fits)) continue;
    int64_t open = 0;
    for (const format::Port& port : ports) open += std::ranges::count(port.shape(), format::kOpen);
    if (open >= fewest_open) continue;
    best = index;
    fewest_open = open;
  }
  if (best) return *best;
  auto append = [&](std::string* text, const auto& given) {
    *text += shape_of(given) ? "[" + absl::StrJoin(*shape_of(given), "x") + "]" : "?";
  };
  return absl::InvalidArgumentError(
      Format("no variant has the input shapes %s: compile one that does, or use one of%s",
             absl::StrJoin(shapes, ", ", append), artifact.ListVariants()));
}

// The manifest is on an arena. So is the result, which shares its ports and steps.
const Variant* ShareFirstVariant(Manifest& manifest) {
  Variant& variant = *google::protobuf::Arena::CreateMessage<Variant>(manifest.GetArena());
  auto share = [](auto* from, auto* to) {
    for (auto& part : *from) to->UnsafeArenaAddAllocated(&part);
  };
  *variant.mutable_name() = manifest.variant_name();
  share(manifest.mutable_inputs(), variant.mutable_inputs());
  share(manifest.mutable_outputs(), variant.mutable_outputs());
  share(manifest.mutable_steps(), variant.mutable_steps());
  share(manifest.mutable_blocks(), variant.mutable_blocks());
  variant.set_arena_bytes(manifest.arena_bytes());
  return &variant;
}

}  // namespace

absl::StatusOr<Artifact> Artifact::Open(const std::string& path) {
  // The header first, since a file of the wrong kind may be larger than the machine's memory.
  RETURN_IF_ERROR(CheckHeaderOfFile(path));
  ASSIGN_OR_RETURN(Mapping file, Mapping::OfFile(path));
  return About(path, FromMapping(std::move(file)));
}

absl::StatusOr<Artifact> Artifact::CopyOf(std::span<const std::string_view> pieces) {
  size_t bytes = 0;
  for (std::string_view piece : pieces) bytes += piece.size();
  ASSIGN_OR_RETURN(Mapping file, Mapping::Allocate(bytes));
  char* next = file.data();
  for (std::string_view piece : pieces) next += piece.copy(next, piece.size());
  return FromMapping(std::move(file));
}

absl::StatusOr<Artifact> Artifact::FromMapping(Mapping file) {
  ASSIGN_OR_RETURN(Artifact artifact, Verify(file.bytes()));
  artifact.file_ = std::make_shared<Mapping>(std::move(file));
  return artifact;
}

absl::StatusOr<Artifact> Artifact::Borrow(std::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % format::kBufferAlignment == 0) {
    return Verify(bytes);
  }
  return absl::InvalidArgumentError(
      Format("to be used in place, an artifact must start at a multiple of %d bytes",
             format::kBufferAlignment));
}

absl::StatusOr<Artifact> Artifact::Verify(std::string_view bytes) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(bytes));
  uint64_t offset = sizeof(header);
  ASSIGN_OR_RETURN(const std::string_view encoded, ReadPart(bytes, offset, header.manifest_bytes,
                                                            header.manifest_checksum, "manifest"));

  const auto parsed = std::make_shared<Parsed<Manifest>>();
  if (!parsed->Parse(encoded)) return Damaged("its manifest is inconsistent");
  Manifest& manifest = **parsed;
  Artifact artifact;
  artifact.bytes_ = bytes;
  artifact.manifest_ = {parsed, &manifest};
  artifact.first_variant_ = ShareFirstVariant(manifest);
  if (!IsValid(artifact)) return Damaged("its manifest is inconsistent");
  ASSIGN_OR_RETURN(artifact.code_, ReadPart(bytes, offset, manifest.code().bytes(),
                                            manifest.code().checksum(), "code"));
  ASSIGN_OR_RETURN(artifact.weights_, ReadPart(bytes, offset, manifest.weights().bytes(),
                                               manifest.weights().checksum(), "weights"));
  return artifact;
}

void Artifact::DiscardWeights() const {
  if (file_ != nullptr) file_->Discard(weights_);
}

Manifest Artifact::ManifestOf(size_t variant) const {
  Manifest manifest = *manifest_;
  manifest.clear_more_variants();
  format::SetFirstVariant(this->variant(variant), manifest);
  return manifest;
}

absl::StatusOr<size_t> Artifact::FindVariant(
    std::span<const std::vector<int64_t>* const> shapes) const {
  return FindVariantFor(*this, shapes, [](const std::vector<int64_t>* shape) { return shape; });
}

absl::StatusOr<size_t> Artifact::FindVariant(std::span<const std::vector<int64_t>> shapes) const {
  return FindVariantFor(*this, shapes, [](const std::vector<int64_t>& shape) { return &shape; });
}

std::string Artifact::ListVariants() const {
  auto append = [](std::string* text, const format::Port& port) {
    absl::StrAppend(text, port.name(), " ", TypeText(port));
  };
  std::string text;
  for (size_t index = 0; index < variant_count(); ++index) {
    const Variant& each = variant(index);
    absl::StrAppend(&text, "\n  ", each.name(), each.name().empty() ? "" : ": ",
                    absl::StrJoin(each.inputs(), ", ", append));
  }
  return text;
}

}  // namespace modelc
