// The passes that take an imported graph to a plan. Each file's opening comment explains its pass.

#ifndef MODELC_COMPILER_PASSES_PASSES_H_
#define MODELC_COMPILER_PASSES_PASSES_H_

#include "compiler/target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace modelc {

// Each works on the model's function, which is the module's only one.
mlir::LogicalResult Simplify(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult RoundOperands(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult FuseAttention(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult AlignDepths(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult UseWinograd(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult ArrangeReductions(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult CompensateScatters(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult NarrowIntegers(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult AssignLayouts(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult Fuse(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult Schedule(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult OverlapCollectives(mlir::func::FuncOp function, const Target& target);
mlir::LogicalResult AssignBuffers(mlir::func::FuncOp function, const Target& target);

// Simplify, except that it merges no equal ops: later, the barriers against that are gone.
mlir::LogicalResult ApplyRewrites(mlir::func::FuncOp function);

void EraseDeadOps(mlir::Block& block);

struct Pass {
  mlir::LogicalResult RunOn(mlir::ModuleOp module, const Target& target) const;

  const char* name;
  const char* summary;
  mlir::LogicalResult (*run)(mlir::func::FuncOp, const Target&);
};

// In the order in which they run.
inline constexpr Pass kPasses[] = {
    {"graph-simplify", "Folds constants and removes needless work", Simplify},
    {"graph-round-operands", "Stores the operands of f32 contractions as bf16, if the target does",
     RoundOperands},
    {"graph-fuse-attention", "Makes one op of two products around a softmax, if the target can",
     FuseAttention},
    {"graph-align-depths", "Pads the depth of large contractions to what the target loads at once",
     AlignDepths},
    {"graph-use-winograd", "Computes convolutions with fewer products, where that pays",
     UseWinograd},
    {"graph-arrange-reductions", "Merges sibling reductions, and splits long ones and long scans",
     ArrangeReductions},
    {"graph-compensate-scatters", "Keeps the sums of a scatter from drifting", CompensateScatters},
    {"graph-narrow-integers", "Multiplies and stores 8-bit integers as such", NarrowIntegers},
    {"graph-assign-layouts", "Chooses each tensor's layout, and packs weights", AssignLayouts},
    {"graph-fuse", "Groups ops into kernels", Fuse},
    {"graph-schedule", "Orders the kernels to keep the arena small", Schedule},
    {"graph-overlap-collectives", "Combines small collectives, and computes while they travel",
     OverlapCollectives},
    {"plan-assign-buffers", "Places each tensor in memory, and makes the plan", AssignBuffers},
};

// The dialects that the passes read and write.
void RegisterDialects(mlir::DialectRegistry& registry);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_PASSES_H_
