// How accurately a model asks for the products of a contraction, or of attention, in f32.
//
// Any request marks the op `highest`, so that no target's precision rounds its operands. A request
// that less than f32 would meet adds an attribute that says so. A pass that drops that attribute,
// or a target that ignores it, therefore loses speed but never accuracy.

#ifndef MODELC_COMPILER_INDEXING_ACCURACY_H_
#define MODELC_COMPILER_INDEXING_ACCURACY_H_

#include "mlir/IR/Operation.h"

namespace modelc {

// The requests are in order, from the least accurate.
enum class Accuracy {
  kDefault,    // The target's precision decides.
  kTf32,       // The operands may be rounded to tf32.
  kSplitTf32,  // A product may be three products of its operands' halves in tf32.
  kHighest,
};

// Marks the select that ends the rounding of a dot's operand to tf32. Its first choice is the
// operand itself, which a target whose matrix units round it anyway may take instead.
inline constexpr llvm::StringLiteral kTf32OperandAttribute = "graph.tf32_operand";

Accuracy AccuracyOf(mlir::Operation* op);
// For an op that was made with no request.
void AskFor(Accuracy accuracy, mlir::Operation* op);

// The least that serves all of these ops, whatever the target's precision is.
Accuracy JointAccuracy(llvm::ArrayRef<mlir::Operation*> ops);

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_ACCURACY_H_
