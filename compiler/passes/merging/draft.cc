#include "compiler/passes/merging/draft.h"

#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::merging {

using mlir::Operation;
using mlir::Value;

Draft::Draft(mlir::MLIRContext* context) : builder_(context), body_(region_.emplaceBlock()) {
  builder_.setInsertionPointToEnd(&body_);
}

Operation* Draft::Copy(Operation& op, mlir::ValueRange operands) {
  using Equivalence = mlir::OperationEquivalence;
  Operation* copy = builder_.clone(op);
  copy->setOperands(operands);
  auto is_equal = [&](Operation* other) {
    return other != copy && other->getName() == copy->getName() &&
           llvm::equal(other->getOperands(), operands) &&
           Equivalence::isEquivalentTo(other, copy, Equivalence::IgnoreLocations);
  };
  const auto candidates = operands.empty() ? llvm::to_vector(llvm::make_pointer_range(body_))
                                           : llvm::to_vector(operands[0].getUsers());
  const auto* equal = llvm::find_if(candidates, is_equal);
  if (equal == candidates.end()) return copy;
  copy->erase();
  return *equal;
}

Value Draft::Read(Value outer) {
  if (const Value inner = computed_.lookup(outer)) return inner;
  if (computed_.contains(graph::ViewedValue(outer))) {
    Operation* view = outer.getDefiningOp();
    return Copy(*view, Read(view->getOperand(0)))->getResult(0);
  }
  Value& argument = arguments_[outer];
  if (!argument) {
    inputs_.push_back(outer);
    argument = body_.addArgument(outer.getType(), outer.getLoc());
  }
  return argument;
}

void Draft::Add(graph::FusionOp fusion) { Add(fusion, fusion.getResults()); }

void Draft::Add(graph::FusionOp fusion, mlir::ValueRange results) {
  mlir::Block& old = fusion.getBody().front();
  llvm::DenseMap<Value, Value> copies;
  for (auto [argument, input] : llvm::zip(old.getArguments(), fusion.getInputs()))
    copies[argument] = Read(input);
  for (auto [yielded, result] : llvm::zip(old.back().getOperands(), fusion.getResults())) {
    if (kept_.contains(result)) copies[yielded] = Read(result);
  }
  for (Operation& op : old.without_terminator()) {
    const auto operands =
        llvm::map_to_vector(op.getOperands(), [&](Value operand) { return copies.at(operand); });
    for (auto [result, copy] : llvm::zip(op.getResults(), Copy(op, operands)->getResults()))
      copies.try_emplace(result, copy);
  }
  for (Value result : results) {
    const unsigned number = mlir::cast<mlir::OpResult>(result).getResultNumber();
    computed_[result] = copies.at(old.back().getOperand(number));
  }
}

mlir::Block& Draft::Finish(llvm::ArrayRef<Value> results) {
  results_.assign(results);
  auto yielded = llvm::map_to_vector(results, [&](Value result) { return computed_.at(result); });
  Operation* yield = graph::YieldOp::create(builder_, results[0].getLoc(), yielded);
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(body_))) {
    if (&op != yield && op.use_empty()) op.erase();
  }
  for (unsigned number = body_.getNumArguments(); number-- > 0;) {
    if (!body_.getArgument(number).use_empty()) continue;
    body_.eraseArgument(number);
    inputs_.erase(inputs_.begin() + number);
  }

  // The root has to come last. If other ops read it, a reshape that changes nothing stands in.
  Operation* root = yielded[0].getDefiningOp();
  if (llvm::all_of(root->getUsers(), [&](Operation* user) { return user == yield; })) {
    root->moveBefore(yield);
  } else {
    builder_.setInsertionPoint(yield);
    yield->setOperand(
        0, graph::ReshapeOp::create(builder_, root->getLoc(), yielded[0].getType(), yielded[0]));
  }
  return body_;
}

graph::FusionOp Draft::Commit(Operation* place, mlir::Location location, mlir::StringAttr refusal) {
  builder_.setInsertionPoint(place);
  auto fusion = graph::FusionOp::create(builder_, location, mlir::ValueRange(results_).getTypes(),
                                        Classify(body_), inputs_, refusal);
  fusion.getBody().takeBody(region_);
  for (auto [old, result] : llvm::zip(results_, fusion.getResults()))
    old.replaceAllUsesWith(result);
  return fusion;
}

}  // namespace modelc::merging
