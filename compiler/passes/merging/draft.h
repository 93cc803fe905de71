// Builds a new fusion out of old ones, which stay as they are until it takes their place.

#ifndef MODELC_COMPILER_PASSES_MERGING_DRAFT_H_
#define MODELC_COMPILER_PASSES_MERGING_DRAFT_H_

#include "dialects/graph/ops.h"
#include "mlir/IR/Region.h"

namespace modelc::merging {

// An *outer* value is one of the block that the fusions are in, and an *inner* one is in the draft.
class Draft {
 public:
  explicit Draft(mlir::MLIRContext* context);

  // Copies what the fusion computes for these of its results. Whatever is added later reads those
  // from the copy, and so do views of them. Equal ops are copied once.
  void Add(graph::FusionOp fusion, mlir::ValueRange results);
  void Add(graph::FusionOp fusion);

  // Says that a result of a fusion that will be added is to be read from memory, not computed.
  void Keep(mlir::Value result) { kept_.insert(result); }

  // Ends the body, which yields these outer values. The first is its root.
  mlir::Block& Finish(llvm::ArrayRef<mlir::Value> results);

  llvm::ArrayRef<mlir::Value> inputs() const { return inputs_; }

  // Makes the fusion just before `place`, and gives it the uses of the results.
  graph::FusionOp Commit(mlir::Operation* place, mlir::Location location, mlir::StringAttr refusal);

 private:
  // The inner value that an operand of a fusion stands for.
  mlir::Value Read(mlir::Value outer);
  mlir::Operation* Copy(mlir::Operation& op, mlir::ValueRange operands);

  mlir::OpBuilder builder_;
  mlir::Region region_;
  mlir::Block& body_;
  llvm::SmallVector<mlir::Value> inputs_, results_;  // Outer values.
  llvm::DenseMap<mlir::Value, mlir::Value> computed_, arguments_;
  llvm::DenseSet<mlir::Value> kept_;
};

}  // namespace modelc::merging

#endif  // MODELC_COMPILER_PASSES_MERGING_DRAFT_H_
