#include "compiler/frontend/onnx/external_data.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "compiler/file_kinds.h"
#include "compiler/frontend/onnx/parsing.h"
#include "runtime/status_macros.h"
#include "third_party/onnx.pb.h"

namespace modelc::onnx {
namespace {

namespace fs = std::filesystem;

bool IsInside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A link may also lead to where the model itself really is, as in a Hugging Face cache, whose
// snapshots link to files in one folder of blobs.
absl::StatusOr<fs::path> Resolve(const fs::path& model, const std::string& location) {
  const absl::Status outside = absl::InvalidArgumentError(
      "its external data '" + location + "' is outside the model's folder: move it there");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("its external data has no valid location");
  }
  if (relative.is_absolute() || *relative.begin() == "..") return outside;
  std::error_code error;
  const fs::path folders[] = {fs::canonical(fs::absolute(model, error).parent_path(), error),
                              fs::canonical(model, error).parent_path()};
  for (const fs::path& folder : folders) {
    fs::path path = fs::canonical(folder / relative, error);
    if (error) continue;
    if (IsInside(path, folders[0]) || IsInside(path, folders[1])) return path;
    return outside;
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "its external data is missing: put '%s' beside the model (%s)", location, error.message()));
}

// Gathers where the tensors in any part of a model say that their data is.
struct Locations {
  void AddAll(const auto& parts) {
    for (const auto& part : parts) Add(part);
  }
  void Add(const ::onnx::TensorProto& tensor) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") found.insert(entry.value());
    }
  }
  void Add(const ::onnx::SparseTensorProto& tensor) {
    Add(tensor.values());
    Add(tensor.indices());
  }
  void Add(const ::onnx::AttributeProto& attribute) {
    Add(attribute.t());
    Add(attribute.sparse_tensor());
    Add(attribute.g());
    AddAll(attribute.tensors());
    AddAll(attribute.sparse_tensors());
    AddAll(attribute.graphs());
  }
  void Add(const ::onnx::NodeProto& node) { AddAll(node.attribute()); }
  void Add(const ::onnx::GraphProto& graph) {
    AddAll(graph.initializer());
    AddAll(graph.sparse_initializer());
    AddAll(graph.node());
  }
  void Add(const ::onnx::FunctionProto& function) {
    AddAll(function.node());
    AddAll(function.attribute_proto());
  }

  std::set<std::string> found;
};

}  // namespace

std::set<std::string> ExternalFilesOf(std::string_view model, const std::string& model_path) {
  // Looking for the encoded key spares a model that holds its own weights from being parsed twice.
  constexpr std::string_view kKey = "\x0a\x08location";
  ::onnx::ModelProto proto;
  if (model.size() > INT_MAX || !memmem(model.data(), model.size(), kKey.data(), kKey.size()) ||
      !ParseModel(model, proto).ok()) {
    return {};
  }
  Locations locations;
  locations.Add(proto.graph());
  locations.AddAll(proto.functions());
  std::set<std::string> paths;
  for (const std::string& location : locations.found) {
    if (const absl::StatusOr<fs::path> path = Resolve(model_path, location); path.ok()) {
      paths.insert(*path);
    }
  }
  return paths;
}

absl::StatusOr<std::shared_ptr<const MappedFile>> ExternalData::Open(const std::string& location) {
  if (files_.contains(location)) return files_[location];
  if (model_path_.empty()) {
    return absl::InvalidArgumentError("its data is in the file '" + location +
                                      "': give the model by its path");
  }
  ASSIGN_OR_RETURN(const fs::path path, Resolve(model_path_, location));
  ASSIGN_OR_RETURN(const std::shared_ptr<const MappedFile> file, MappedFile::Open(path));
  if (const std::optional<std::string> what = StandIn(file->bytes()))
    return absl::InvalidArgumentError("its external data '" + location + "' is " + *what);
  return files_[location] = file;
}

absl::StatusOr<HostTensor> ExternalData::Read(const ::onnx::TensorProto& proto,
                                              const TensorSpec& spec) {
  std::string location;
  const uint64_t bytes = spec.bytes();
  uint64_t offset = 0, length = bytes;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &length))) {
      return absl::InvalidArgumentError("its external data has no valid " + entry.key());
    }
  }
  if (length != bytes) {
    return absl::InvalidArgumentError("its data does not have the size of " + spec.ToString());
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const MappedFile> file, Open(location));
  const std::string_view contents = file->bytes();
  if (offset > contents.size() || bytes > contents.size() - offset) {
    return absl::InvalidArgumentError("its external data '" + location + "' is cut short");
  }
  const bool can_view = spec.dtype != DType::kBool && offset % SizeOf(spec.dtype) == 0;
  if (can_view) return HostTensor::View(spec, contents.data() + offset, file);
  const HostTensor copy = HostTensor::CopyOf(spec, contents.data() + offset);
  LetGo(contents.substr(offset, bytes));
  return copy;
}

}  // namespace modelc::onnx
