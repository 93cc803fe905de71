#include "compiler/passes/estimates.h"

#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/solvers.h"

namespace modelc {
namespace {

using graph::TypicalCountOf;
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

// The products that the device computes for each one that the op needs.
double PaddingOf(Operation* op, const Costs& costs) {
  int64_t depth = 0, columns = 0;
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    const graph::Shape rhs = graph::TypicalShapeOf(dot.getRhs());
    depth = graph::Product(graph::Pick(rhs, dot.getRhsContracting()));
    columns = graph::Product(graph::Pick(rhs, dot.getRhsFree()));
  } else if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) {
    depth = graph::TypicalShapeOf(conv.getKernel())[1];
    columns = graph::TypicalShapeOf(conv.getKernel())[0] / conv.getGroups();
  }
  if (depth == 0 || columns == 0) return 1;
  return static_cast<double>(llvm::alignTo(depth, costs.tile_depth)) / depth *
         llvm::alignTo(columns, costs.tile_columns) / columns;
}

}  // namespace

double CostOfArithmetic(Operation* op, const Costs& costs) {
  if (IsContraction(op) || graph::IsAttention(op)) {
    const double products = FlopsOf(op) / 2 * PaddingOf(op, costs);
    const bool is_narrow = graph::ElementBytes(graph::ElementOf(op->getOperand(0))) < 4;
    return products * (is_narrow ? costs.per_narrow_product : costs.per_product);
  }
  if (mlir::isa<graph::SolverOp>(op)) {
    const graph::Solver solver = graph::Solver::Of(op);
    return solver.batch.typical() * solver.Work();
  }
  return TypicalCountOf(DomainOf(op)) * ElementCost(op);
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
