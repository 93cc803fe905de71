// Computes, during an import, the values that must be known by then, such as a list of axes.
// known_sizes.h deals with sizes, which may stay open.

#ifndef MODELC_COMPILER_FRONTEND_KNOWN_VALUES_H_
#define MODELC_COMPILER_FRONTEND_KNOWN_VALUES_H_

#include "compiler/constants.h"
#include "compiler/frontend/options.h"
#include "dialects/graph/builder.h"
#include "llvm/ADT/DenseMap.h"

namespace modelc {

class KnownValues {
 public:
  // What a value is computed from. An input that is specialised already counts as a constant.
  enum class Source { kConstants, kGivenInputs, kMissingInputs, kData };

  // `subject` is what needs the values, for the message when one cannot be known.
  explicit KnownValues(const char* subject = "a shape") : subject_(subject) {}

  // An argument's value, if the user gave it, counts as known. The model then checks when it runs
  // that it still has that value. `spelling` is for the message that asks for a missing one.
  void AddArgument(mlir::Value argument, std::string name, const HostTensor* value,
                   Spelling spelling) {
    arguments_[argument] = {std::move(name), value};
    spelling_ = spelling;
  }

  // What has open sizes, or is too large to compute here, counts as data.
  Source SourceOf(mlir::Value value) const;
  // Whether nothing but constants go into it, however many.
  bool IsFromConstants(mlir::Value value) const {
    return Survey(value).source == Source::kConstants;
  }
  // Fails with a diagnostic at the builder's location.
  mlir::FailureOr<HostTensor> Get(mlir::Value value, graph::Builder& builder);
  // The value for the given inputs, if they decide it. It specialises none of them.
  std::optional<HostTensor> Peek(mlir::Value value);

 private:
  using Tensors = llvm::DenseMap<mlir::Value, HostTensor>;

  struct Origin {
    Source source;
    bool is_too_large = false;
  };

  Origin Survey(mlir::Value value) const;
  // The value that was given for an argument, in the argument's own element type.
  HostTensor GivenFor(mlir::Value argument) const;
  // The arguments that it meets get their given values, and go to `on_argument` first.
  mlir::FailureOr<HostTensor> Evaluate(
      mlir::Value value, Tensors& tensors,
      llvm::function_ref<mlir::LogicalResult(mlir::Value)> on_argument);
  mlir::LogicalResult Specialise(mlir::Value argument, mlir::Location location);

  const char* subject_;
  Spelling spelling_ = Spelling::kFlags;
  llvm::DenseMap<mlir::Value, std::pair<std::string, const HostTensor*>> arguments_;
  Tensors known_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_KNOWN_VALUES_H_
