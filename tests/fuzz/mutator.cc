#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <cstring>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/unknown_field_set.h"
#include "runtime/artifact/writer.h"

namespace modelc::fuzz {
namespace {

namespace protobuf = google::protobuf;
using format::Header;

// Takes `bytes`, or what there is, and moves `offset` to the next page.
std::string TakePart(const std::string& file, uint64_t& offset, uint64_t bytes) {
  std::string part = file.substr(std::min(offset, file.size()), bytes);
  offset = format::AlignUp(offset + part.size(), format::kPageBytes);
  return part;
}

std::string WithHeaderRepaired(std::string file) {
  Header header;
  if (file.size() < sizeof(header)) return file;
  std::memcpy(&header, file.data(), sizeof(header));
  const uint64_t end = format::AlignUp(sizeof(header) + header.manifest_bytes, format::kPageBytes);
  header.manifest_checksum =
      format::Checksum(std::string_view(file).substr(sizeof(header), end - sizeof(header)));
  header.header_checksum = format::Checksum(header);
  std::memcpy(file.data(), &header, sizeof(header));
  return file;
}

std::string Varint(uint64_t number) {
  uint8_t bytes[10];
  return {bytes, protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes)};
}

}  // namespace

std::string Mutator::Mutate(std::string file) {
  if (file.starts_with(format::kMagic) && file.size() >= sizeof(Header))
    return MutateArtifact(std::move(file));
  return OneIn(10) ? MutateBytes(std::move(file)) : MutateContent(std::move(file));
}

uint64_t Mutator::AwkwardNumber() {
  constexpr int kWidths[] = {7, 8, 15, 16, 31, 32, 40, 62, 63};
  if (OneIn(2)) return Below(12) - 3;
  const uint64_t number = (uint64_t{1} << kWidths[Below(std::size(kWidths))]) - Below(2);
  return OneIn(4) ? -number : number;
}

std::string Mutator::MutateArtifact(std::string file) {
  Header header;
  std::memcpy(&header, file.data(), sizeof(header));
  uint64_t offset = sizeof(header);
  const std::string encoded = TakePart(file, offset, header.manifest_bytes);
  ArtifactWriter writer;
  format::Manifest& manifest = writer.manifest();
  if (OneIn(10) || !manifest.ParseFromString(encoded)) {
    const size_t count = OneIn(2) ? sizeof(header) : sizeof(header) + encoded.size();
    mutate_bytes_(file.data(), count, count);
    return WithHeaderRepaired(std::move(file));
  }
  const std::string code = TakePart(file, offset, manifest.code().bytes());
  const std::string weights = TakePart(file, offset, manifest.weights().bytes());
  const bool changes_code = !OneIn(3);
  if (!changes_code && !manifest.ParseFromString(MutateContent(encoded))) return file;
  writer.SetCode(changes_code ? MutateContent(code) : code);
  writer.AddWeights(weights);
  file.clear();
  for (const std::string_view piece : writer.Finish()) file += piece;
  return file;
}

std::optional<std::string> Mutator::MutateMessage(const std::string& bytes) {
  using Field = protobuf::UnknownField;
  constexpr uint64_t kLengthDelimited = 2;  // The wire type, in the low three bits of a tag.
  protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(bytes)) return std::nullopt;
  // A new, empty message. This is how the shape of a scalar, which has no field, gains a dimension.
  if (OneIn(fields.empty() ? 2 : 24)) {
    const uint64_t number = 1 + Below(OneIn(2) ? 2 : 24);
    return bytes + Varint(number << 3 | kLengthDelimited) + Varint(0);
  }
  if (fields.empty()) return std::nullopt;
  // Of two fields the longer, which has more to change.
  auto length = [&](int index) {
    const Field& field = fields.field(index);
    return field.type() == Field::TYPE_LENGTH_DELIMITED ? field.length_delimited().size() : 0;
  };
  const int index =
      std::ranges::max({Below(fields.field_count()), Below(fields.field_count())}, {}, length);
  Field& field = *fields.mutable_field(index);
  if (OneIn(12)) {
    fields.DeleteSubrange(index, 1);
  } else if (OneIn(12)) {
    fields.AddField(Field(field));
  } else if (OneIn(12)) {
    std::swap(field, *fields.mutable_field(Below(fields.field_count())));
  } else if (OneIn(12)) {
    fields.AddVarint(1 + Below(24), AwkwardNumber());
  } else if (field.type() == Field::TYPE_LENGTH_DELIMITED) {
    field.set_length_delimited(MutateContent(field.length_delimited()));
  } else if (field.type() == Field::TYPE_VARINT) {
    field.set_varint(OneIn(3) ? Below(100) : AwkwardNumber());
  } else {
    return std::nullopt;
  }
  std::string mutant;
  fields.SerializeToString(&mutant);
  return mutant;
}

// Numbers matter most, whether they are written out, are varints or are raw.
std::string Mutator::MutateContent(std::string bytes) {
  constexpr char kDigits[] = "0123456789";
  if (std::optional<std::string> message = MutateMessage(bytes)) return *message;
  if (bytes.empty() || OneIn(2)) return MutateBytes(std::move(bytes));
  const uint64_t number = AwkwardNumber();
  const size_t at = Below(bytes.size()), digits = bytes.find_first_of(kDigits, at);
  if (digits != std::string::npos && !OneIn(4)) {
    return bytes.replace(digits, bytes.find_first_not_of(kDigits, digits) - digits,
                         std::to_string(static_cast<int64_t>(number)));
  }
  if (bytes.size() % sizeof(number) != 0) return bytes.replace(at, 1, Varint(number));
  std::memcpy(&bytes[at - at % sizeof(number)], &number, sizeof(number));
  return bytes;
}

std::string Mutator::MutateBytes(std::string bytes) {
  constexpr size_t kMostGrowth = 256;
  const size_t size = bytes.size();
  bytes.resize(size + (size > 0 && OneIn(2) ? 0 : kMostGrowth));
  bytes.resize(mutate_bytes_(bytes.data(), size, bytes.size()));
  return bytes;
}

}  // namespace modelc::fuzz
