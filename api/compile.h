// From a model to an artifact, for the command, the Python package and the JAX plugin alike.
//
//   const CompileOptions options{.target = "cuda", .sizes = {.dims = {{"batch", {8}}}}};
//   ASSIGN_OR_RETURN(Source source, Source::OfFile("resnet50.onnx", options));
//   ASSIGN_OR_RETURN(Artifact artifact, Compile(source, options));

#ifndef MODELC_API_COMPILE_H_
#define MODELC_API_COMPILE_H_

#include <memory>
#include <optional>
#include <string>

#include "api/options.h"
#include "api/source.h"
#include "compiler/cache.h"

namespace modelc {
class Target;
}

namespace modelc::api {

// A target, with the cache that its artifacts go through. Any threads may use it at once.
class Toolchain {
 public:
  // It reads the options that describe a target, and any chip file that they name.
  static absl::StatusOr<Toolchain> Create(const CompileOptions& options,
                                          std::optional<CompileCache> cache = std::nullopt);

  const Target& target() const { return *target_; }
  // With a cache, these are digests of what decides the code, and of what decides where it can run.
  // The second is the same whether or not the defaults were spelled out.
  const std::string& target_digest() const { return target_digest_; }
  const std::string& machine_digest() const { return machine_digest_; }

  // To find a model in the cache, it has to import it. A caller saves that by giving a `digest` of
  // all in the model and in the options that reaches the artifact. It uses up the source.
  absl::StatusOr<Artifact> Compile(Source& source, const CompileOptions& options,
                                   const std::optional<std::string>& digest = std::nullopt) const;

 private:
  std::shared_ptr<const Target> target_;
  std::optional<CompileCache> cache_;
  std::string target_digest_, machine_digest_;
};

// Compiles a model. If `source` is an artifact already, it takes that, unless the options ask for
// anything else. Of `run` it takes the weights. The rest is only checked, so that a mistake in it
// need not wait for the compiler.
absl::StatusOr<Artifact> Compile(Source& source, const CompileOptions& options,
                                 const RunOptions& run = {},
                                 std::optional<CompileCache> cache = std::nullopt);

// The error for an option that an artifact cannot take.
absl::Status CompiledAlready(const Source& source, const std::string& option);

// With the weights that `run` names, if it names any.
absl::StatusOr<Artifact> WithWeights(Artifact artifact, const RunOptions& run);

}  // namespace modelc::api

#endif  // MODELC_API_COMPILE_H_
