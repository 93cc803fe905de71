// Weighs computing an op again wherever it is read against storing its result once.

#ifndef MODELC_COMPILER_PASSES_FUSION_COST_H_
#define MODELC_COMPILER_PASSES_FUSION_COST_H_

#include "compiler/target.h"

namespace modelc {

// Whether the op takes no work and reads no memory.
bool IsFreeToCompute(mlir::Operation* op);

class FusionCost {
 public:
  FusionCost(mlir::Block& block, const Costs& costs);

  // Of computing every element once.
  double WorkOf(mlir::Operation* op) const { return trees_.lookup(op).work; }

  // If fused, each element would be computed `evaluations` times on average, by `kernels` kernels.
  bool FavoursFusing(mlir::Operation* op, double evaluations, double kernels) const;

 private:
  // An op, with the producers that serve only it. They will go wherever it goes.
  struct Tree {
    double work = 0;
    double bytes_read = 0;
    // Whether it grows from a contraction, whose kernel can store it at no extra cost.
    bool is_epilogue = false;
    bool has_reduction = false;
  };

  Tree TreeBehind(mlir::Value operand, mlir::Operation* user) const;

  Costs costs_;
  llvm::DenseMap<mlir::Operation*, Tree> trees_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_FUSION_COST_H_
