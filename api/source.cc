#include "api/source.h"

#include <climits>

#include "compiler/file_kinds.h"
#include "compiler/frontend/onnx/external_data.h"
#include "compiler/text_encoding.h"
#include "dialects/stablehlo/dialects.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

bool IsArtifact(std::string_view bytes) { return bytes.starts_with(format::kMagic.substr(0, 4)); }

// A file that is too large to be ONNX, and is no other model either, will be refused. Its ends are
// enough to say why.
absl::StatusOr<Mapping> ReadModel(const std::string& path) {
  ASSIGN_OR_RETURN(Mapping ends, Mapping::OfEndsOfFile(path));
  const std::string_view bytes = ends.bytes();
  const bool has_no_limit = IsArtifact(bytes) || IsText(bytes) || stablehlo::IsProgram(bytes);
  if (bytes.size() > INT_MAX && !has_no_limit) return ends;
  ends = Mapping();
  return Mapping::OfFile(path);
}

}  // namespace

absl::StatusOr<Source> Source::OfFile(const std::string& path, const CompileOptions& options) {
  absl::StatusOr<Mapping> file = ReadModel(path);
  if (!file.ok()) {
    const std::optional<std::string> why = WrongFolder(path);
    return why ? About(path, absl::InvalidArgumentError(*why)) : file.status();
  }
  Source source = OfBytes(path, file->bytes(), options);
  source.is_file_ = true;
  source.file_ = *std::move(file);
  source.files_read_.Add(path, "the model");
  if (source.is_artifact_) return source;
  for (const std::string& weights : onnx::ExternalFilesOf(source.contents_, path)) {
    source.files_read_.Add(weights, "the model's weights");
    // The importer shares this object. It reports a file that cannot be opened, if it needs that.
    if (auto mapped = MappedFile::Open(weights); mapped.ok())
      source.weights_.push_back(*std::move(mapped));
  }
  return source;
}

Source Source::OfBytes(std::string name, std::string_view bytes, const CompileOptions& options) {
  Source source;
  source.name_ = std::move(name);
  source.contents_ = AsUtf8(bytes, *source.decoded_);
  source.is_artifact_ = IsArtifact(source.contents_);
  if (options.target == "tpu") source.files_read_.Add(options.arch, "the chip file");
  return source;
}

absl::Status Source::CheckIsModel() const {
  if (!is_artifact_) return absl::OkStatus();
  return absl::InvalidArgumentError(name_ + ": this is compiled already: give the original model");
}

absl::Status Source::CheckWeightsUnchanged() const {
  for (const auto& file : weights_) RETURN_IF_ERROR(file->CheckUnchanged());
  return absl::OkStatus();
}

void Source::DiscardImported() {
  if (stablehlo::IsProgram(contents_)) return;
  contents_ = {};
  file_ = Mapping();
}

absl::StatusOr<Artifact> Source::TakeArtifact() {
  const std::string_view bytes = std::exchange(contents_, {});
  return About(name_,
               is_file_ ? Artifact::FromMapping(std::move(file_)) : Artifact::CopyOf({&bytes, 1}));
}

absl::StatusOr<Artifact> ReadArtifact(const std::string& path, Spelling spelling) {
  absl::StatusOr<Artifact> artifact = Artifact::Open(path);
  if (!absl::IsDataLoss(artifact.status())) return artifact;
  ASSIGN_OR_RETURN(const Mapping ends, Mapping::OfEndsOfFile(path));
  const std::optional<std::string> why = WrongFile(ends.bytes(), FileUse::kArtifact, spelling);
  return why ? About(path, absl::DataLossError(*why)) : artifact.status();
}

absl::StatusOr<Artifact> CopyArtifact(std::string_view bytes, Spelling spelling) {
  return Explained(Artifact::CopyOf({&bytes, 1}), bytes, FileUse::kArtifact, spelling);
}

}  // namespace modelc::api
