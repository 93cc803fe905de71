// Copies the inner values of attention into the scalar regions of its new op.

#ifndef MODELC_COMPILER_PASSES_ATTENTION_REGIONS_H_
#define MODELC_COMPILER_PASSES_ATTENTION_REGIONS_H_

#include <memory>

#include "compiler/passes/attention/uses_match.h"

namespace modelc::attention {

// The regions of one op, which all take the same extras.
class Regions {
 public:
  // `builder` makes the extras, with a dimension for each of `variables`.
  Regions(const UsesMatch& uses, const Access& total, graph::Builder& builder, Point variables)
      : uses_(uses), total_(total), builder_(builder), variables_(std::move(variables)) {}

  // Adds a region from `leaves` to `results`. The region takes each leaf as an f32, and a null one
  // is an argument that it does not use. A result may be a tensor that is not inner.
  void Add(llvm::ArrayRef<mlir::Value> leaves, llvm::ArrayRef<Access> results);

  llvm::ArrayRef<mlir::Value> extras() const { return extras_; }

  void MoveInto(mlir::Operation* op);

 private:
  mlir::Value Copy(const Access& access, graph::Builder& inner);
  mlir::Value CopyOp(mlir::Operation* op, PointRef point, graph::Builder& inner);
  // The argument of the current region for an extra.
  mlir::Value ArgumentFor(const Access& extra, bool inverted = false);

  const UsesMatch& uses_;
  const Access& total_;
  graph::Builder& builder_;
  Point variables_;

  llvm::SmallVector<std::pair<Access, bool>> sources_;  // Of each extra, and if it is the inverse.
  llvm::SmallVector<mlir::Value> extras_;
  llvm::SmallVector<std::unique_ptr<mlir::Block>> blocks_;  // The last is the current one.
  llvm::DenseMap<mlir::Value, mlir::Value> leaves_, copies_;
};

}  // namespace modelc::attention

#endif  // MODELC_COMPILER_PASSES_ATTENTION_REGIONS_H_
