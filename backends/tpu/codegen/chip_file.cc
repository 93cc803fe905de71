#include "backends/tpu/codegen/chip_file.h"

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/strings/strip.h"
#include "compiler/file_kinds.h"
#include "compiler/text_encoding.h"
#include "compiler/text_proto.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "runtime/mapping.h"
#include "runtime/status_macros.h"

namespace modelc::tpu {
namespace {

namespace protobuf = google::protobuf;

// clang-format off
constexpr unsigned char kSchema[] = {
#embed "backends/tpu/chip.descriptors"
};
constexpr char kV2[] = {
#embed "backends/tpu/chips/v2.textproto"
, 0}, kV3[] = {
#embed "backends/tpu/chips/v3.textproto"
, 0}, kV4[] = {
#embed "backends/tpu/chips/v4.textproto"
, 0}, kV5e[] = {
#embed "backends/tpu/chips/v5e.textproto"
, 0}, kV5p[] = {
#embed "backends/tpu/chips/v5p.textproto"
, 0}, kV6e[] = {
#embed "backends/tpu/chips/v6e.textproto"
, 0};
// clang-format on

constexpr std::pair<std::string_view, const char*> kBuiltIn[] = {
    {"v2", kV2}, {"v3", kV3}, {"v4", kV4}, {"v5e", kV5e}, {"v5p", kV5p}, {"v6e", kV6e}};

// The runtime's Chip is a lite message, which has no text form. So a twin is made from its schema.
absl::StatusOr<Chip> Parse(std::string_view text) {
  protobuf::FileDescriptorSet schema;
  schema.ParseFromArray(kSchema, sizeof(kSchema));
  protobuf::DescriptorPool pool;
  protobuf::DynamicMessageFactory factory;
  const std::unique_ptr<protobuf::Message> twin(
      factory.GetPrototype(pool.BuildFile(schema.file(0))->message_type(0))->New());

  RETURN_IF_ERROR(ParseTextProto(text, *twin));
  Chip chip;
  if (!chip.ParseFromString(twin->SerializeAsString()))
    return absl::InvalidArgumentError("its name is not UTF-8");
  RETURN_IF_ERROR(CheckChip(chip));
  return chip;
}

absl::StatusOr<std::string> TextOf(const std::string& arch) {
  constexpr size_t kMaxBytes = 1 << 20;
  for (const auto& [name, text] : kBuiltIn) {
    if (name == arch) return text;
  }
  if (std::error_code ignored;
      arch.find_first_of("./") == std::string::npos && !std::filesystem::exists(arch, ignored)) {
    return absl::NotFoundError("there is no TPU architecture '" + arch +
                               "': use v2, v3, v4, v5e, v5p, v6e or a chip file");
  }
  ASSIGN_OR_RETURN(const Mapping file, Mapping::OfFile(arch));
  if (file.bytes().size() > kMaxBytes) {
    return About(arch, Explained(absl::InvalidArgumentError("this is too large to be a chip file"),
                                 file.bytes(), FileUse::kChip));
  }
  std::string decoded;
  return std::string(AsUtf8(file.bytes(), decoded));
}

}  // namespace

absl::StatusOr<ChipFile> ChipFile::Of(const std::string& arch) {
  ChipFile file;
  ASSIGN_OR_RETURN(file.text, TextOf(arch));
  ASSIGN_OR_RETURN(file.chip, About(arch, Explained(Parse(file.text), file.text, FileUse::kChip)));
  if (file.chip.name().empty()) file.chip.set_name("custom");
  return file;
}

}  // namespace modelc::tpu
