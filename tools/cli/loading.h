// From the command line's model and inputs to an artifact and its tensors. Errors name the file.

#ifndef MODELC_TOOLS_CLI_LOADING_H_
#define MODELC_TOOLS_CLI_LOADING_H_

#include "compiler/compiler.h"
#include "compiler/mapped_file.h"
#include "tools/cli/files_read.h"
#include "tools/cli/flags.h"
#include "tools/cli/runner.h"

namespace modelc::cli {

class Loader {
 public:
  // With `contents`, which must outlive it, the flags' model is only a name for messages. `inputs`
  // come before those of --input. It refuses flags that would write over a file that it reads.
  static absl::StatusOr<std::unique_ptr<Loader>> Open(
      const Flags& flags, std::optional<std::string_view> contents = std::nullopt,
      std::vector<GivenInput> inputs = {});

  // Only for a model.
  const Target& target() const { return *target_; }
  // Zero for an artifact.
  double compile_seconds() const { return compile_seconds_; }

  const FilesRead& files_read() const { return files_read_; }
  // The model's external data is read when it is needed. This fails if any has changed since Open,
  // so that what was made of it cannot be trusted. Import and Compile end with it.
  absl::Status CheckWeightsUnchanged() const;

  // Refuses an artifact.
  absl::Status CheckIsModel() const;
  // What the flags ask to compile of a model.
  const std::vector<Variant>& variants() const { return variants_; }

  absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(const Variant& variant);
  // All variants, or else `module`.
  absl::StatusOr<CompiledModel> Compile(mlir::ModuleOp module = nullptr);
  absl::StatusOr<Artifact> ToArtifact(mlir::ModuleOp module = nullptr);
  // Compiles the model, unless it is an artifact already. Call it once.
  absl::StatusOr<Artifact> TakeArtifact();

  // The variant that --variant or --input picks, if either does.
  absl::StatusOr<std::optional<size_t>> PickVariant(const Artifact& artifact) const;

  // Of the variant that is picked, or else the first. The first that is emulated says so.
  absl::StatusOr<Runner> OpenRunner(Artifact artifact, Purpose purpose);

  // In the model's order. Without any --input they are random, and it says so. If `needed` has an
  // entry for each, the others may be left empty.
  absl::StatusOr<HostTensors> InputsFor(const format::Manifest& manifest,
                                        std::vector<bool> needed = {}) const;

 private:
  explicit Loader(const Flags& flags) : flags_(flags) {}

  void NoteFilesRead(bool model_is_a_file);

  const Flags& flags_;
  FilesRead files_read_;
  std::vector<std::shared_ptr<const MappedFile>> weights_;
  std::vector<GivenInput> inputs_;
  std::vector<Variant> variants_;
  Mapping file_;
  std::string decoded_;
  std::string_view contents_;  // In one of those two, or the caller's.
  bool is_artifact_ = false, announced_emulation_ = false;
  std::unique_ptr<Target> target_;  // Null for an artifact.
  Compiler compiler_;
  double compile_seconds_ = 0;
};

struct Loaded {
  Runner runner;
  double compile_seconds;
  FilesRead files_read;
};

// The model with its inputs, ready to run. The compiler's memory has been returned.
absl::StatusOr<Loaded> Load(const Flags& flags, Purpose purpose);

// Refuses --emulate for a target that has no emulator.
absl::Status CheckEmulates(const Flags& flags, const std::string& target);

absl::Status CreateFolder(const std::string& path);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_LOADING_H_
