#include "compiler/combiners.h"

namespace modelc {
namespace {

// The binary op that makes this result from its own accumulator and element alone, or null.
mlir::Operation* OwnOp(mlir::Region& combiner, unsigned result) {
  mlir::Block& body = combiner.front();
  const mlir::Value own[] = {body.getArgument(result),
                             body.getArgument(body.getNumArguments() / 2 + result)};
  mlir::Operation* op = body.back().getOperand(result).getDefiningOp();
  auto serves_only_it = [&](mlir::Value argument) {
    return argument.hasOneUse() && *argument.user_begin() == op;
  };
  const bool is_alone = op != nullptr && op->hasOneUse() && op->getNumOperands() == 2 &&
                        llvm::all_of(own, serves_only_it);
  return is_alone ? op : nullptr;
}

auto ResultNumbers(mlir::Region& combiner) { return llvm::seq(combiner.getNumArguments() / 2); }

}  // namespace

bool IsFloatSum(mlir::Region& combiner, unsigned result) {
  return mlir::isa_and_present<graph::AddOp>(OwnOp(combiner, result)) &&
         graph::IsFloat(combiner.getArgument(result));
}

bool IsFloatSum(mlir::Region& combiner) {
  return llvm::all_of(ResultNumbers(combiner),
                      [&](unsigned result) { return IsFloatSum(combiner, result); });
}

bool DependsOnOrder(mlir::Region& combiner) {
  return llvm::any_of(ResultNumbers(combiner), [&](unsigned result) {
    mlir::Operation* op = OwnOp(combiner, result);
    if (mlir::isa_and_present<graph::AddOp, graph::MulOp>(op))
      return graph::IsFloat(op->getResult(0));
    return !mlir::isa_and_present<graph::MaxOp, graph::MinOp, graph::AndOp, graph::OrOp,
                                  graph::XorOp>(op);
  });
}

}  // namespace modelc
