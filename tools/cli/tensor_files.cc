#include "tools/cli/tensor_files.h"

#include <filesystem>

#include "compiler/file_kinds.h"
#include "compiler/frontend/onnx/tensors.h"
#include "compiler/mapped_file.h"
#include "llvm/ADT/StringExtras.h"
#include "runtime/status_macros.h"
#include "runtime/weights/safetensors.h"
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

absl::StatusOr<Inputs> CopySafetensors(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::vector<Safetensor> tensors, ParseSafetensors(bytes));
  Inputs inputs;
  for (const auto& [name, spec, elements] : tensors)
    inputs.push_back({.name = name, .tensor = HostTensor::CopyOf(spec, elements.data())});
  return inputs;
}

absl::StatusOr<Inputs> Parse(std::string_view bytes) {
  if (bytes.starts_with(kZipMagic)) return ParseNpz(bytes);
  if (IsSafetensors(bytes)) return CopySafetensors(bytes);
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
