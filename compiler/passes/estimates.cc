#include "compiler/passes/estimates.h"

#include "compiler/indexing/loop_nest.h"

namespace modelc {
namespace {

using graph::CountOf;
using mlir::Operation;
using mlir::Value;

// What a fusion touches of an argument or a result. A lookup in a large table, or an update of one,
// touches only a part of it.
int64_t TouchedBytes(Value value) {
  if (auto scatter = value.getDefiningOp<graph::ScatterOp>())
    return BytesOf(scatter.getUpdates()[0]);
  int64_t bytes = 0;
  for (mlir::OpOperand& use : value.getUses()) {
    Operation* user = use.getOwner();
    if (IsUpdatedInPlace(use)) return TouchedBytes(user->getResult(0));
    if (!mlir::isa<graph::SliceOp, graph::GatherOp>(user)) return BytesOf(value);
    bytes += BytesOf(user->getResult(0));
  }
  return std::min(bytes, BytesOf(value));
}

}  // namespace

double CostOfArithmetic(Operation* op, const Costs& costs) {
  if (IsContraction(op) || graph::IsAttention(op)) {
    const double products = FlopsOf(op) / 2;
    const bool is_narrow = graph::ElementBytes(graph::ElementOf(op->getOperand(0))) < 4;
    return products * (is_narrow ? costs.per_narrow_product : costs.per_product);
  }
  return CountOf(DomainOf(op)) * ElementCost(op);
}

double CostOfFusion(graph::FusionOp fusion, const Costs& costs) {
  mlir::Block& body = fusion.getBody().front();
  double cost = CostOfLaunch(costs);
  for (Value argument : body.getArguments()) cost += TouchedBytes(argument) * costs.per_byte;
  for (Value result : body.back().getOperands()) cost += TouchedBytes(result) * costs.per_byte;
  for (Operation& op : body) {
    if (mlir::isa<graph::Primitive>(op)) cost += CostOfArithmetic(&op, costs);
  }
  return cost;
}

}  // namespace modelc
