// One model on its way through the compiler.
//
// Most callers want only the artifact, and use api/compile.h. This is for those that also look at
// the graph, or that write the artifact out without holding it in memory.

#ifndef MODELC_API_COMPILATION_H_
#define MODELC_API_COMPILATION_H_

#include <memory>
#include <vector>

#include "api/options.h"
#include "api/source.h"
#include "compiler/compiler.h"

namespace modelc::api {

// Owns the memory of all that it returns, except artifacts. Errors name the model.
class Compilation {
 public:
  // All three must outlive it. The target stands for those of the options that describe one.
  static absl::StatusOr<std::unique_ptr<Compilation>> Start(const Source& source,
                                                            const Target& target,
                                                            const CompileOptions& options);

  // What the options ask to compile.
  const std::vector<Variant>& variants() const { return variants_; }

  absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(const Variant& variant);
  // All variants, or else `module`, which it changes.
  absl::StatusOr<CompiledModel> Compile(mlir::ModuleOp module = nullptr);
  absl::StatusOr<Artifact> ToArtifact(mlir::ModuleOp module = nullptr);

 private:
  Compilation(const Source& source, const Target& target, const CompileOptions& options)
      : source_(source), target_(target), options_(options) {}

  const Source& source_;
  const Target& target_;
  const CompileOptions& options_;
  std::vector<Variant> variants_;
  Compiler compiler_;
};

// With any folders above it that are missing.
absl::Status CreateFolder(const std::string& path);

}  // namespace modelc::api

#endif  // MODELC_API_COMPILATION_H_
