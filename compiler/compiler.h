// The compiler from outside: a model's bytes go in, and an artifact comes out.

#ifndef MODELC_COMPILER_COMPILER_H_
#define MODELC_COMPILER_COMPILER_H_

#include <memory>
#include <string_view>

#include "compiler/serialize.h"
#include "compiler/target.h"
#include "compiler/variants.h"

namespace modelc {

// Owns the memory of every module and compiled model that it returns. Running out of memory
// throws std::bad_alloc.
class Compiler {
 public:
  Compiler();
  Compiler(const Compiler&) = delete;
  ~Compiler();

  mlir::MLIRContext* context() { return context_.get(); }

  // Tells the format by its content. `program` is as in a Variant, and by default the first.
  absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(std::string_view model,
                                                           const ImportOptions& options,
                                                           std::string_view program = "");

  // Runs the passes on `module`, and generates its kernels. `options.dump` also receives the module
  // before and after each pass.
  absl::StatusOr<CompiledModel> Compile(mlir::ModuleOp module, const Target& target,
                                        const CodegenOptions& options = {});

  // Imports and compiles the model for each variant, into one artifact that holds equal weights
  // once. The variants must differ in their names, and in the shapes of their inputs.
  absl::StatusOr<CompiledModel> Compile(std::string_view model, std::span<const Variant> variants,
                                        const Target& target, const CodegenOptions& options = {});

 private:
  absl::StatusOr<CompiledModel> Compile(llvm::ArrayRef<Plan> plans, const Target& target,
                                        const CodegenOptions& options);

  int64_t exhaustions_at_start_;
  std::unique_ptr<mlir::MLIRContext> context_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_COMPILER_H_
