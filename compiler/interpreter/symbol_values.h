// The values that symbols have at one point of an interpreted run.

#ifndef MODELC_COMPILER_INTERPRETER_SYMBOL_VALUES_H_
#define MODELC_COMPILER_INTERPRETER_SYMBOL_VALUES_H_

#include <memory>

#include "compiler/host_tensor.h"
#include "dialects/graph/symbols.h"

namespace modelc::interpreter {

// What fails does so with a diagnostic.
class SymbolValues {
 public:
  mlir::LogicalResult Define(Size symbol, int64_t value, mlir::Location location);
  // Those of a block's arguments. It fails if the tensors do not fit them.
  mlir::LogicalResult DefineInputs(mlir::Block& block, const HostTensors& arguments);
  // Those that a loop or a branch defines, from its state or its results.
  mlir::LogicalResult DefineFrom(mlir::Operation* op, const HostTensors& results);

  Size Fixed(Size size) const;
  mlir::RankedTensorType Fixed(mlir::RankedTensorType type) const;
  // A block that holds a copy of the op with fixed sizes, and its operands as arguments.
  std::unique_ptr<mlir::Block> FixedCopy(mlir::Operation* op) const;

 private:
  llvm::DenseMap<int64_t, int64_t> values_;  // By the symbols' encodings.
};

}  // namespace modelc::interpreter

#endif  // MODELC_COMPILER_INTERPRETER_SYMBOL_VALUES_H_
