// A model or an artifact as the caller gave it, in a file or in memory. Errors name it.

#ifndef MODELC_API_SOURCE_H_
#define MODELC_API_SOURCE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/files_read.h"
#include "api/options.h"
#include "compiler/mapped_file.h"
#include "runtime/artifact/artifact.h"
#include "runtime/spelling.h"

namespace modelc::api {

class Source {
 public:
  static absl::StatusOr<Source> OfFile(const std::string& path, const CompileOptions& options);
  // `bytes` must outlive it, and `name` is for messages.
  static Source OfBytes(std::string name, std::string_view bytes, const CompileOptions& options);

  const std::string& name() const { return name_; }
  bool is_file() const { return is_file_; }
  // Text is in UTF-8, however it was saved.
  std::string_view contents() const { return contents_; }
  bool is_artifact() const { return is_artifact_; }

  // The model, its weights, and any chip file that the options name. Whoever reads inputs from
  // files adds those.
  FilesRead& files_read() { return files_read_; }
  const FilesRead& files_read() const { return files_read_; }

  // Refuses an artifact.
  absl::Status CheckIsModel() const;
  // An ONNX model's external data is read when it is needed. This fails if any has changed since
  // the model was opened, so that what was made of it cannot be trusted.
  absl::Status CheckWeightsUnchanged() const;

  // Returns the memory of an ONNX file, which an imported module does not need. The contents may be
  // gone after that.
  void DiscardImported();

  // Verifies an artifact, and hands it over. The contents are gone after that.
  absl::StatusOr<Artifact> TakeArtifact();

 private:
  std::string name_;
  bool is_file_ = false, is_artifact_ = false;
  Mapping file_;
  std::unique_ptr<std::string> decoded_ = std::make_unique<std::string>();
  std::string_view contents_;  // In one of those two, or the caller's.
  FilesRead files_read_;
  std::vector<std::shared_ptr<const MappedFile>> weights_;
};

// For what has to be an artifact. If it is anything else, the error says what.
absl::StatusOr<Artifact> ReadArtifact(const std::string& path, Spelling spelling);
absl::StatusOr<Artifact> CopyArtifact(std::string_view bytes, Spelling spelling);

}  // namespace modelc::api

#endif  // MODELC_API_SOURCE_H_
