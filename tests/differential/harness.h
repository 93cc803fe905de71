// Builds a model op by op, and runs it as compiled code.

#ifndef MODELC_TESTS_DIFFERENTIAL_HARNESS_H_
#define MODELC_TESTS_DIFFERENTIAL_HARNESS_H_

#include <functional>

#include "api/runner.h"
#include "compiler/compiler.h"
#include "dialects/graph/builder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "runtime/artifact/artifact.h"

namespace modelc {

// An artifact that is loaded once, and runs on one set of inputs after another. A GPU is emulated,
// and CPU kernels also run between guard pages.
class TestRunner {
 public:
  static absl::StatusOr<TestRunner> Open(const Artifact& artifact, int threads);

  absl::StatusOr<HostTensors> Run(const HostTensors& inputs);

 private:
  TestRunner(Artifact artifact, api::Runner runner)
      : artifact_(std::move(artifact)), runner_(std::move(runner)) {}

  Artifact artifact_;
  api::Runner runner_;
};

class TestModel {
 public:
  using Fill = std::function<HostTensor(graph::ShapeRef shape)>;

  TestModel();

  graph::Builder& builder() { return builder_; }
  mlir::MLIRContext* context() { return compiler_.context(); }
  mlir::Block& block() { return function_.front(); }
  const HostTensors& inputs() const { return inputs_; }

  mlir::Value AddInput(HostTensor value);
  // A symbol, which is the length of a further input that nothing reads.
  Size AddSymbol(const std::string& name, int64_t typical = 128);
  // An input whose sizes may be open. It has a value only after SetSymbols.
  mlir::Value AddInput(DType dtype, SizesRef sizes, Fill fill);
  // Makes those inputs again, for these values of the symbols. It is false if a size is negative.
  bool SetSymbols(graph::ShapeRef values);
  void Return(mlir::ValueRange results);
  std::string ToString();

  absl::StatusOr<Artifact> Compile(const Target& target, const CodegenOptions& options = {});
  // With a TestRunner, except that AArch64 runs under qemu.
  absl::StatusOr<HostTensors> Run(const Target& target, int threads = 2,
                                  const CodegenOptions& options = {});
  // On a processor that has what `arch` names.
  absl::StatusOr<HostTensors> RunOnQemu(const std::string& arch, const Target& target,
                                        int threads = 2, const CodegenOptions& options = {});

 private:
  Compiler compiler_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::OpBuilder op_builder_;
  mlir::func::FuncOp function_;
  graph::Builder builder_;
  HostTensors inputs_;
  Sizes symbols_;
  std::vector<std::pair<mlir::BlockArgument, Fill>> fills_;
};

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_HARNESS_H_
