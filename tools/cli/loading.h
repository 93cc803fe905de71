// From the command line's model and inputs to an artifact and its tensors. Errors name the file.

#ifndef MODELC_TOOLS_CLI_LOADING_H_
#define MODELC_TOOLS_CLI_LOADING_H_

#include <memory>
#include <optional>
#include <vector>

#include "api/compilation.h"
#include "api/compile.h"
#include "api/runner.h"
#include "tools/cli/flags.h"
#include "tools/cli/progress_line.h"

namespace modelc::cli {

class Loader {
 public:
  // Reads the model and the inputs. It refuses flags that would write over any of them.
  static absl::StatusOr<std::unique_ptr<Loader>> Open(const Flags& flags);

  const api::Source& source() const { return source_; }

  // Compiles the model, unless it is an artifact already. Call it once.
  absl::StatusOr<Artifact> TakeArtifact();
  // How long that took. Zero for an artifact.
  double compile_seconds() const { return compile_seconds_; }

  // For a command that takes the compiler's steps itself. The loader must outlive the result.
  absl::StatusOr<std::unique_ptr<api::Compilation>> StartCompilation();
  const Target& target() const { return toolchain_->target(); }  // Only after that.

  // The variant that --variant or --input picks, if either does.
  absl::StatusOr<std::optional<size_t>> PickVariant(const Artifact& artifact) const;

  // Of the variant that is picked, or else the first. The first that is emulated says so.
  absl::StatusOr<api::Runner> OpenRunner(Artifact artifact, api::Purpose purpose);

  // Whether the flags say anything about the shapes of a run.
  bool gives_shapes() const { return !run_sizes_.empty() || !options_.inputs.empty(); }
  // In the model's order, with the sizes that the flags give to any open dimensions.
  absl::StatusOr<std::vector<TensorSpec>> InputSpecs(const format::Manifest& manifest) const;
  // In the model's order. Without any --input they are random, and it says so. If `needed` has an
  // entry for each, the others may be left empty.
  absl::StatusOr<HostTensors> InputsFor(const format::Manifest& manifest,
                                        std::vector<bool> needed = {}) const;

 private:
  Loader(const Flags& flags, api::Source source)
      : flags_(flags), options_(flags.compile), source_(std::move(source)) {}

  // For an artifact, --variant does not start a variant, but picks one.
  absl::Status TakeVariantAsPick();

  const Flags& flags_;
  api::CompileOptions options_;  // With the inputs.
  api::Source source_;
  std::optional<std::string> picked_variant_;
  api::GivenSizes run_sizes_;  // For an artifact, --dim and --shape give the shapes of a run.
  std::optional<api::Toolchain> toolchain_;
  ProgressLine progress_;
  bool announced_emulation_ = false;
  double compile_seconds_ = 0;
};

struct Loaded {
  api::Runner runner;
  double compile_seconds;
  api::FilesRead files_read;
};

// The model with its inputs, ready to run. The compiler's memory has been returned.
absl::StatusOr<Loaded> Load(const Flags& flags, api::Purpose purpose);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_LOADING_H_
