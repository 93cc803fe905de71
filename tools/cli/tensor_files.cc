#include "tools/cli/tensor_files.h"

#include <cstring>
#include <filesystem>

#include "compiler/file_kinds.h"
#include "compiler/frontend/onnx/tensors.h"
#include "compiler/mapped_file.h"
#include "dialects/limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "runtime/status_macros.h"
#include "tools/cli/npy.h"
#include "tools/cli/zip.h"

namespace modelc::cli {
namespace {

using Inputs = std::vector<GivenInput>;

absl::StatusOr<Inputs> ParseNpz(std::string_view bytes) {
  Inputs inputs;
  RETURN_IF_ERROR(ReadZip(bytes, [&](const std::string& entry, Mapping extracted) -> absl::Status {
    // macOS adds these to what it zips.
    if (entry.ends_with('/') || entry.starts_with("__MACOSX/")) return absl::OkStatus();
    llvm::StringRef name = entry;
    name.consume_back(".npy");
    // numpy.savez gives these names to arrays that have none.
    if (name.starts_with("arr_") && llvm::all_of(name.substr(4), llvm::isDigit)) name = "";
    const auto owner = std::make_shared<Mapping>(std::move(extracted));
    const std::string_view contents = owner->bytes();
    ASSIGN_OR_RETURN(const HostTensor tensor,
                     About(entry, Explained(ParseNpy(contents, owner), contents, FileUse::kInput)));
    inputs.push_back({.name = name.str(), .tensor = tensor});
    return absl::OkStatus();
  }));
  return inputs;
}

// LLVM's parser recurses as deep as the text nests.
bool NestsTooDeep(std::string_view json) {
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < json.size() && depth <= limits::kNesting; ++at) {
    const char c = json[at];
    at += c == '\\';
    is_quoted ^= c == '"';
    if (!is_quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > limits::kNesting;
}

std::optional<HostTensor> SafetensorAt(const llvm::json::Value& entry, std::string_view data) {
  TensorSpec spec;
  std::string type;
  std::vector<uint64_t> range;
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(entry, root);
  if (!fields || !fields.map("dtype", type) || !fields.map("shape", spec.shape) ||
      !fields.map("data_offsets", range) || range.size() != 2 || range[0] > range[1] ||
      range[1] > data.size()) {
    return std::nullopt;
  }
  for (DType dtype : kAllDTypes) {
    spec.dtype = dtype;
    if (llvm::StringRef(type).equals_insensitive(NameOf(dtype)) && spec.IsValid() &&
        std::ssize(spec.shape) <= limits::kRank &&
        static_cast<uint64_t>(spec.bytes()) == range[1] - range[0]) {
      return HostTensor::CopyOf(spec, data.data() + range[0]);
    }
  }
  return std::nullopt;
}

// The length of a JSON header, the header, and then the data.
absl::StatusOr<Inputs> ParseSafetensors(std::string_view bytes) {
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  bytes.remove_prefix(sizeof(length));
  if (length <= bytes.size() && NestsTooDeep(bytes.substr(0, length)))
    return absl::InvalidArgumentError(
        absl::StrCat("its header nests more than ", limits::kNesting, " deep"));
  const std::optional<llvm::json::Value> header =
      llvm::expectedToOptional(llvm::json::parse(bytes.substr(0, length)));
  if (length > bytes.size() || !header) {
    return absl::InvalidArgumentError("this .safetensors file is cut short or damaged");
  }
  Inputs inputs;
  int64_t room = bytes.size() - length;
  for (const auto& [name, entry] : *header->getAsObject()) {
    if (name == "__metadata__") continue;
    const std::optional<HostTensor> tensor = SafetensorAt(entry, bytes.substr(length));
    if (!tensor)
      return absl::InvalidArgumentError("'" + name.str() + "' is cut short, or of an unknown type");
    room -= tensor->spec().bytes();
    if (room < 0)
      return absl::InvalidArgumentError("this .safetensors file is damaged: its tensors overlap");
    inputs.push_back({.name = name.str(), .tensor = *tensor});
  }
  return inputs;
}

absl::StatusOr<Inputs> Parse(std::string_view bytes) {
  if (bytes.starts_with(kZipMagic)) return ParseNpz(bytes);
  if (IsSafetensors(bytes)) return ParseSafetensors(bytes);
  ASSIGN_OR_RETURN(const HostTensor tensor,
                   bytes.starts_with(kNpyMagic) ? ParseNpy(bytes) : onnx::ParseTensor(bytes));
  return Inputs{{.tensor = tensor}};
}

}  // namespace

absl::StatusOr<Inputs> ParseInputs(std::string_view bytes) {
  return Explained(Parse(bytes), bytes, FileUse::kInput);
}

absl::StatusOr<Inputs> ReadInputs(const std::string& argument) {
  std::string name, path = argument;
  std::error_code ignored;
  if (const size_t equals = argument.find('=');
      equals != std::string::npos && !std::filesystem::exists(path, ignored)) {
    name = argument.substr(0, equals);
    path = argument.substr(equals + 1);
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const MappedFile> file, MappedFile::Open(path));
  absl::StatusOr<Inputs> parsed = About(path, ParseInputs(file->bytes()));
  RETURN_IF_ERROR(file->CheckUnchanged());
  ASSIGN_OR_RETURN(Inputs inputs, std::move(parsed));
  if (!name.empty()) {
    if (inputs.size() != 1)
      std::erase_if(inputs, [&](const GivenInput& input) { return input.name != name; });
    if (inputs.empty())
      return absl::InvalidArgumentError(path + ": it holds no tensor '" + name + "'");
    inputs[0].name = name;
  }
  for (GivenInput& input : inputs) input.source = path;
  return inputs;
}

}  // namespace modelc::cli
