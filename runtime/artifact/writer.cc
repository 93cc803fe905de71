#include "runtime/artifact/writer.h"

#include <cstring>

namespace modelc {
namespace {

std::string_view Padding(uint64_t bytes, uint64_t alignment) {
  static constexpr char kZeros[format::kPageBytes] = {};
  return {kZeros, format::AlignUp(bytes, alignment) - bytes};
}

// Appends a padded section to `file`, and returns the bytes that it takes there.
uint64_t AddSection(std::vector<std::string_view> pieces, uint64_t bytes, format::Section& section,
                    std::vector<std::string_view>& file) {
  pieces.push_back(Padding(bytes, format::kPageBytes));
  section.set_bytes(bytes);
  section.set_checksum(format::Checksum(pieces));
  file.insert(file.end(), pieces.begin(), pieces.end());
  return bytes + pieces.back().size();
}

}  // namespace

uint64_t ArtifactWriter::AddWeights(std::string_view bytes) {
  weights_.push_back(Padding(weights_bytes_, format::kBufferAlignment));
  const uint64_t offset = weights_bytes_ + weights_.back().size();
  weights_.push_back(bytes);
  weights_bytes_ = offset + bytes.size();
  return offset;
}

std::vector<std::string_view> ArtifactWriter::Finish() {
  std::vector<std::string_view> file(1);
  format::Header header{.version = format::VersionFor(manifest_)};
  header.file_bytes += AddSection({code_}, code_.size(), *manifest_.mutable_code(), file);
  header.file_bytes += AddSection(weights_, weights_bytes_, *manifest_.mutable_weights(), file);

  front_.assign(sizeof(header), '\0');
  manifest_.AppendToString(&front_);
  header.manifest_bytes = front_.size() - sizeof(header);
  front_ += Padding(front_.size(), format::kPageBytes);
  header.file_bytes += front_.size();
  format::kMagic.copy(header.magic, sizeof(header.magic));
  header.manifest_checksum = format::Checksum(std::string_view(front_).substr(sizeof(header)));
  header.header_checksum = format::Checksum(header);
  std::memcpy(front_.data(), &header, sizeof(header));
  file[0] = front_;
  return file;
}

}  // namespace modelc
