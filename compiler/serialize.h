// Writes plans and their code as an artifact.

#ifndef MODELC_COMPILER_SERIALIZE_H_
#define MODELC_COMPILER_SERIALIZE_H_

#include "compiler/target.h"
#include "runtime/artifact/artifact.h"
#include "runtime/artifact/writer.h"

namespace modelc {

struct CompiledModel {
  // As Artifact::CopyOf(writer.Finish()), but the weights are never in memory twice.
  absl::StatusOr<Artifact> ToArtifact() &&;

  ArtifactWriter writer;
  Mapping weights;  // What the writer points into.
};

// A variant's module, after the passes.
struct Plan {
  std::string name;
  mlir::ModuleOp module;
};

// `code` has the kernels of all the plans, in order. Throws std::bad_alloc.
mlir::FailureOr<CompiledModel> Serialize(llvm::ArrayRef<Plan> plans, const Target& target,
                                         Code code);

}  // namespace modelc

#endif  // MODELC_COMPILER_SERIALIZE_H_
