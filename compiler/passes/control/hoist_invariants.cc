// graph-hoist-invariants: computes before a loop what is the same in all its turns.
//
// Only what is costly moves, or what a kernel would have to store anyway, such as the weights that
// a product takes in another type. A broadcast or a mask stays, and is fused into its readers. So
// does an element-wise op that is much larger than what it is made from.

#include "compiler/indexing/loop_nest.h"
#include "compiler/passes/estimates.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/symbols.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;

// An element-wise op of this cost, such as a sine, takes longer than loading its result.
constexpr double kCostly = 8;
// A result of this size takes no memory to speak of.
constexpr int64_t kSmallBytes = 1 << 20;

// `source_bytes` are those of the largest tensor from outside the loop that the op depends on.
bool IsWorthMoving(Operation* op, int64_t source_bytes) {
  auto is_stored_for = [](mlir::OpOperand& use) {
    return IsReadFromMemory(use) && !IsUpdatedInPlace(use);
  };
  if (TakesEpilogue(op) || IsAlwaysRoot(op) || llvm::any_of(op->getUses(), is_stored_for))
    return true;
  const bool is_costly =
      IsInlineReduction(op) || (mlir::isa<graph::Elementwise>(op) && ElementCost(op) >= kCostly);
  return is_costly && BytesOf(op->getResult(0)) <= std::max(source_bytes, kSmallBytes);
}

// Whether an open op of the block may rely on a size that the loop defines or checks.
bool KeepsOpenOps(mlir::Block& block) {
  return !block.getOps<graph::RequireOp>().empty() || DefinesSizes(block.getParentOp());
}

void HoistFrom(mlir::Block& block) {
  const bool keeps_open_ops = KeepsOpenOps(block);
  llvm::DenseMap<Operation*, int64_t> invariant;  // With its source bytes.
  llvm::SmallVector<Operation*> worthy;
  for (Operation& op : block) {
    int64_t source_bytes = 0;
    auto is_invariant = [&](Value operand) {
      const bool is_outside = operand.getParentBlock() != &block;
      source_bytes = std::max(
          source_bytes, is_outside ? BytesOf(operand) : invariant.lookup(operand.getDefiningOp()));
      return is_outside || invariant.contains(operand.getDefiningOp());
    };
    if (!mlir::isa<graph::Primitive>(op) || !llvm::all_of(op.getOperands(), is_invariant)) continue;
    if (keeps_open_ops && graph::HasOpenSizes(&op)) continue;
    invariant[&op] = source_bytes;
    if (IsWorthMoving(&op, source_bytes)) worthy.push_back(&op);
  }

  // What those need is copied along, since the ops that stay may need it too.
  llvm::DenseSet<Operation*> needed(worthy.begin(), worthy.end());
  for (Operation& op : llvm::reverse(block)) {
    if (!needed.contains(&op)) continue;
    for (Value operand : op.getOperands()) needed.insert(operand.getDefiningOp());
  }
  mlir::OpBuilder builder(block.getParentOp());
  mlir::IRMapping copies;
  for (Operation& op : block) {
    if (needed.contains(&op)) builder.clone(op, copies);
  }
  for (Operation* op : worthy) op->replaceAllUsesWith(copies.lookup(op));
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  graph::ForEachBlock(function.front(), [](mlir::Block& block) {
    if (mlir::isa<graph::WhileOp, graph::ForOp>(block.getParentOp())) HoistFrom(block);
  });
  EraseDeadOps(function.front());
  return mlir::success();
}

}  // namespace

Pass HoistInvariants() {
  return {"graph-hoist-invariants", "Moves costly work that never changes out of loops", RunOn};
}

}  // namespace modelc
