// graph-hoist-requires: checks before a loop the sizes that are the same in all its turns.
//
// A require is a step of the host, so it would keep the loop from becoming one kernel, and open ops
// from being hoisted. But the body of a while may never run, and its sizes then need not be valid:
// an empty sequence has no element to read. So such a loop moves into a copy of itself, which takes
// one turn at most:
//
//   while (condition) { require; body }  →  while (condition) { require; while (condition) body }

#include "compiler/passes/passes.h"
#include "dialects/graph/symbols.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using mlir::Operation;

// The requires of a loop's block whose symbols are all from outside the loop.
llvm::SmallVector<Operation*> InvariantRequires(mlir::Block& block) {
  Sizes varying = graph::SymbolsDefinedBy(block.getParentOp());
  auto varies = [&](Size symbol) { return llvm::is_contained(varying, symbol); };
  llvm::SmallVector<Operation*> found;
  for (Operation& op : block) {
    varying.append(graph::SymbolsDefinedBy(&op));
    if (mlir::isa<graph::RequireOp>(op) && llvm::none_of(graph::SymbolsUsedBy(&op), varies))
      found.push_back(&op);
  }
  return found;
}

void MoveBefore(llvm::ArrayRef<Operation*> ops, Operation* loop) {
  for (Operation* op : ops) op->moveBefore(loop);
}

void PutIntoCopy(graph::WhileOp loop) {
  mlir::OpBuilder builder(loop);
  auto outer = mlir::cast<graph::WhileOp>(builder.insert(loop->cloneWithoutRegions()));
  mlir::IRMapping copies;
  loop.getCondition().cloneInto(&outer.getCondition(), copies);
  loop->replaceAllUsesWith(outer);
  mlir::Block* body =
      builder.createBlock(&outer.getBody(), {}, loop.getResultTypes(),
                          llvm::SmallVector<mlir::Location>(loop.getNumResults(), loop.getLoc()));
  loop->moveBefore(graph::YieldOp::create(builder, loop.getLoc(), loop.getResults()));
  loop->setOperands(body->getArguments());
}

void Hoist(graph::WhileOp loop) {
  mlir::Block& condition = loop.getCondition().front();
  MoveBefore(InvariantRequires(condition), loop);
  const llvm::SmallVector<Operation*> checks = InvariantRequires(loop.getBody().front());
  // A state that grows is checked in each turn anyway.
  if (checks.empty() || !graph::SymbolsDefinedBy(loop).empty() ||
      !llvm::all_of(llvm::make_pointer_range(condition), mlir::isMemoryEffectFree)) {
    return;
  }
  PutIntoCopy(loop);
  MoveBefore(checks, loop);
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  llvm::SmallVector<Operation*> loops;  // The inner ones first.
  function.walk([&](Operation* op) {
    if (mlir::isa<graph::WhileOp, graph::ForOp>(op)) loops.push_back(op);
  });
  for (Operation* op : loops) {
    auto counted = mlir::dyn_cast<graph::ForOp>(op);
    if (!counted) {
      Hoist(mlir::cast<graph::WhileOp>(op));
    } else if (counted.getTurns() > 0) {
      MoveBefore(InvariantRequires(counted.getBody().front()), op);
    }
  }
  return mlir::success();
}

}  // namespace

Pass HoistRequires() {
  return {"graph-hoist-requires", "Checks before a loop the sizes that it never changes", RunOn};
}

}  // namespace modelc
