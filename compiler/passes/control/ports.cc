#include "compiler/passes/control/ports.h"

#include "dialects/graph/builder.h"
#include "dialects/graph/layout.h"
#include "llvm/ADT/SetVector.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;

// The values that the used results and the assertions depend on, in any turn.
llvm::SetVector<Value> LiveValues(graph::ForOp loop) {
  mlir::Block& body = loop.getBody().front();
  llvm::SetVector<Value> live;
  for (auto [result, next] : llvm::zip(loop.getResults(), body.back().getOperands())) {
    if (!result.use_empty()) live.insert(next);
  }
  for (Operation& op : body.without_terminator()) {
    if (!mlir::isMemoryEffectFree(&op)) live.insert_range(graph::ValuesUsedBy(&op));
  }
  llvm::DenseSet<Operation*> visited;
  for (size_t i = 0; i < live.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    Value value = live[i];
    if (value.getParentBlock() != &body) continue;
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
      if (argument.getArgNumber() < loop.getNumResults())
        live.insert(body.back().getOperand(argument.getArgNumber()));
    } else if (visited.insert(value.getDefiningOp()).second) {
      live.insert_range(graph::ValuesUsedBy(value.getDefiningOp()));
    }
  }
  return live;
}

}  // namespace

Operation* MoveRegions(Operation* op, mlir::ValueRange operands, mlir::TypeRange results) {
  mlir::OperationState state(op->getLoc(), op->getName(), operands, results,
                             op->getAttrDictionary().getValue());
  for (mlir::Region& region : op->getRegions()) state.addRegion()->takeBody(region);
  return mlir::OpBuilder(op).create(state);
}

mlir::BlockArgument AddStack(graph::ForOp loop, Value stack, Progression rows) {
  loop.getInputsMutable().append(stack);
  loop.setStarts(graph::Join(loop.getStarts(), rows.start));
  loop.setSteps(graph::Join(loop.getSteps(), rows.step));
  return loop.getBody().addArgument(graph::PartOf(graph::TypeOf(stack)), stack.getLoc());
}

graph::ForOp AddFilledStacks(graph::ForOp loop, mlir::ValueRange values, Progression rows) {
  mlir::OpBuilder ops(loop);
  graph::Builder builder(ops, loop.getLoc());
  mlir::Block& body = loop.getBody().front();
  llvm::SmallVector<Value> inputs(loop.getInputs());
  graph::Shape starts(loop.getStarts()), steps(loop.getSteps());
  unsigned state = loop.getNumResults();
  for (Value value : values) {
    const Sizes shape = graph::Join(static_cast<int64_t>(loop.getTurns()), graph::SizesOf(value));
    inputs.insert(inputs.begin() + state, builder.Splat(0, graph::ElementOf(value), shape));
    starts.insert(starts.begin() + state, rows.start);
    steps.insert(steps.begin() + state, rows.step);
    body.insertArgument(state, value.getType(), value.getLoc());
    body.back().insertOperands(state++, value);
  }
  auto wider = mlir::cast<graph::ForOp>(
      MoveRegions(loop, inputs, mlir::ValueRange(inputs).take_front(state).getTypes()));
  wider.setStarts(starts);
  wider.setSteps(steps);
  loop->replaceAllUsesWith(wider.getResults().drop_back(values.size()));
  loop.erase();
  return wider;
}

Progression RowsOf(graph::ForOp loop, unsigned input) {
  return {loop.getStarts()[input], loop.getSteps()[input]};
}

void SetRows(graph::ForOp loop, unsigned input, Progression rows) {
  graph::Shape starts(loop.getStarts()), steps(loop.getSteps());
  starts[input] = rows.start;
  steps[input] = rows.step;
  loop.setStarts(starts);
  loop.setSteps(steps);
}

graph::ForOp EraseDeadInputs(graph::ForOp loop) {
  mlir::Block& body = loop.getBody().front();
  const llvm::SetVector<Value> live = LiveValues(loop);
  llvm::BitVector dead(loop.getNumOperands());
  graph::Shape kept;
  llvm::SmallVector<Value> inputs, results;
  for (auto [number, input, argument] : llvm::enumerate(loop.getInputs(), body.getArguments())) {
    const Value result = number < loop.getNumResults() ? loop.getResult(number) : nullptr;
    dead[number] = !live.contains(argument) && (!result || result.use_empty());
    if (dead[number]) continue;
    kept.push_back(number);
    inputs.push_back(input);
    if (result) results.push_back(result);
  }
  if (dead.none()) return loop;

  llvm::BitVector dead_state = dead;
  dead_state.resize(loop.getNumResults());
  body.back().eraseOperands(dead_state);
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (mlir::isOpTriviallyDead(&op)) op.erase();
  }
  body.eraseArguments(dead);
  auto smaller =
      mlir::cast<graph::ForOp>(MoveRegions(loop, inputs, mlir::ValueRange(results).getTypes()));
  smaller.setStarts(graph::Pick(loop.getStarts(), kept));
  smaller.setSteps(graph::Pick(loop.getSteps(), kept));
  for (auto [old, result] : llvm::zip(results, smaller.getResults()))
    old.replaceAllUsesWith(result);
  loop.erase();
  return smaller;
}

}  // namespace modelc
