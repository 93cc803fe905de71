#include "compiler/passes/estimates.h"

#include "compiler/indexing/loop_nest.h"

namespace modelc {
namespace {

using graph::CountOf;
using graph::ShapeOf;
using mlir::Operation;
using mlir::Value;

// The multiplications of a contraction or of attention, and 0 for any other op.
double ProductsOf(Operation* op) {
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    return static_cast<double>(CountOf(dot)) *
           graph::Product(graph::Pick(ShapeOf(dot.getLhs()), dot.getLhsContracting()));
  }
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op); conv && IsContraction(op)) {
    return static_cast<double>(CountOf(conv)) *
           graph::Product(ShapeOf(conv.getKernel()).drop_front());
  }
  if (op->getName().stripDialect().starts_with("attention")) {
    const Value queries = op->getOperand(0), keys = op->getOperand(1), values = op->getOperand(2);
    const int64_t key_width = ShapeOf(keys).back(), value_width = ShapeOf(values).back();
    const double scores =
        static_cast<double>(CountOf(queries)) / key_width * ShapeOf(keys).drop_back().back();
    // Its gradient has five products where attention has two.
    return scores * (key_width + value_width) * (mlir::isa<graph::AttentionOp>(op) ? 1 : 2.5);
  }
  return 0;
}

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
  if (const double products = ProductsOf(op); products > 0) {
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
