// graph-fuse: wraps each group of fusion_groups.h in a graph.fusion.

#include "compiler/indexing/loop_nest.h"
#include "compiler/passes/fusion_cost.h"
#include "compiler/passes/fusion_groups.h"
#include "compiler/passes/fusion_operands.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/symbols.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using mlir::Value;

// The new op reads the original values, and nothing reads it yet.
graph::FusionOp Outline(const FusionGroup& group) {
  auto body = std::make_unique<mlir::Block>();
  mlir::OpBuilder builder(group.root()->getContext());
  builder.setInsertionPointToEnd(body.get());
  FusionOperands inputs(*body);
  llvm::SmallVector<mlir::Location> locations;
  mlir::IRMapping computed;
  for (mlir::Operation* op : llvm::reverse(group.ops)) {
    mlir::Operation* copy = builder.clone(*op);
    for (mlir::OpOperand& operand : copy->getOpOperands()) {
      const Value outer = operand.get();
      if (computed.contains(outer) && !IsReadFromMemory(operand)) {
        operand.set(computed.lookup(outer));
      } else {
        inputs.Capture(operand, IsUpdatedInPlace(operand));
      }
    }
    computed.map(op->getResults(), copy->getResults());
    if (op->getNumOperands() > 0 || op == group.root()) locations.push_back(op->getLoc());
  }
  graph::YieldOp::create(
      builder, group.root()->getLoc(),
      llvm::map_to_vector(group.results, [&](Value result) { return computed.lookup(result); }));

  builder.setInsertionPoint(group.root());
  auto fusion = graph::FusionOp::create(
      builder, builder.getFusedLoc(locations), mlir::ValueRange(group.results).getTypes(),
      Classify(*body), inputs.values(),
      group.refusal.empty() ? nullptr : builder.getStringAttr(group.refusal));
  fusion.getBody().push_back(body.release());
  return fusion;
}

// A loop's body computes for itself what is free, instead of reading it from memory.
void CopyFreeOpsInto(mlir::Block& block) {
  mlir::IRMapping copies;
  mlir::OpBuilder builder = mlir::OpBuilder::atBlockBegin(&block);
  for (mlir::Operation& op : block) {
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      mlir::Operation* producer = operand.get().getDefiningOp();
      if (!producer || producer->getBlock() == &block || !IsFreeToCompute(producer)) continue;
      if (!copies.contains(operand.get())) builder.clone(*producer, copies);
      operand.set(copies.lookup(operand.get()));
    }
  }
}

// An open constant may come before the definitions of its symbols, but a kernel that fills it in
// may not.
void SinkOpenConstants(mlir::Block& block) {
  llvm::DenseMap<int64_t, llvm::SmallVector<mlir::Operation*, 1>> by_symbol;
  for (mlir::Operation& op : llvm::make_early_inc_range(block)) {
    if (mlir::isa<graph::ConstantOp>(op)) {
      for (const Size symbol : graph::SymbolsUsedBy(&op))
        by_symbol[symbol.encoded()].push_back(&op);
    }
    for (const Size symbol : graph::SymbolsDefinedBy(&op)) {
      for (mlir::Operation* constant : by_symbol.lookup(symbol.encoded())) constant->moveAfter(&op);
    }
  }
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  auto is_empty = [](Value value) { return graph::ElementCount(value) == 0; };
  const mlir::WalkResult checked = function.walk([&](mlir::Operation* op) -> mlir::WalkResult {
    if (!mlir::isa<graph::Primitive, graph::AssertOp>(op) || mlir::isa<graph::ConstantOp>(op)) {
      return mlir::success();
    }
    if (mlir::isa<graph::BarrierOp>(op) || llvm::any_of(op->getOperands(), is_empty) ||
        llvm::any_of(op->getResults(), is_empty)) {
      return op->emitOpError("cannot be fused: run graph-simplify first");
    }
    return mlir::success();
  });
  if (checked.wasInterrupted()) return mlir::failure();
  graph::ForEachBlock(function.front(), [&](mlir::Block& block) { FuseBlock(block, costs); });
  return mlir::success();
}

}  // namespace

void FuseBlock(mlir::Block& block, const Costs& costs) {
  CopyFreeOpsInto(block);
  SinkOpenConstants(block);
  const std::vector<FusionGroup> groups = FindFusionGroups(block, costs);
  const auto fusions = llvm::map_to_vector(groups, Outline);
  for (auto [group, fusion] : llvm::zip(groups, fusions)) {
    for (auto [original, result] : llvm::zip(group.results, fusion->getResults())) {
      Value(original).replaceAllUsesWith(result);
    }
  }
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isa<graph::Primitive, graph::AssertOp>(op) && op.use_empty()) op.erase();
  }
}

Pass Fuse(const Costs& costs) {
  return {"graph-fuse", "Groups ops into kernels",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
