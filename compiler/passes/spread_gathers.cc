// graph-spread-gathers: splits a reduction of gathered elements that one block would do alone.
//
// The mean of a batch's losses is short enough for one stage. But each of its terms is looked up in
// a large tensor, and waits for memory by itself. A first stage shares that between many blocks:
//
//   gather [16, 1024] over [0, 1]  →  [512, 32] over [1]  →  [512] over [0]  →  []

#include "compiler/indexing/access.h"
#include "compiler/passes/estimates.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::CountOf;
using mlir::Value;

// The terms of a first stage's result.
constexpr int64_t kPart = 32;
// A block's threads look up fewer elements than this in about the time of another launch.
constexpr int64_t kLeastTerms = 4096;

// Whether a few element-wise ops and moves lead to `value` from a lookup that misses the cache.
bool IsGathered(Value value, const Costs& costs, int steps = 6) {
  mlir::Operation* op = value.getDefiningOp();
  if (auto gather = mlir::dyn_cast_if_present<graph::GatherOp>(op))
    return BytesOf(gather.getInput()) > costs.cache_bytes;
  return op != nullptr && steps > 0 && IsOneToOne(op) &&
         llvm::any_of(op->getOperands(),
                      [&](Value operand) { return IsGathered(operand, costs, steps - 1); });
}

void Spread(graph::ReduceOp reduce, const Costs& costs) {
  const Value input = reduce.getInputs()[0];
  if (graph::IsOpen(input)) return;
  const int64_t terms = CountOf(input);
  // ArrangeReductions splits a longer one, as it does an open one.
  if (reduce.getNumResults() > 1 || graph::RankOf(reduce.getResult(0)) > 0 || terms < kLeastTerms ||
      terms > costs.longest_row || graph::TypeOf(input).getEncoding() ||
      !IsGathered(input, costs)) {
    return;
  }
  mlir::OpBuilder op_builder(reduce);
  graph::Builder builder(op_builder, reduce.getLoc());
  const int64_t parts = llvm::divideCeil(terms, kPart);
  const Value padded =
      builder.Pad(builder.Reshape(input, terms), reduce.getInits()[0], 0, parts * kPart - terms);
  const Value rows = builder.Reshape(padded, {parts, kPart});
  auto first = mlir::cast<graph::ReduceOp>(op_builder.clone(*reduce));
  first->setOperand(0, rows);
  first.setDims(1);
  first.getResult(0).setType(graph::TypeOf(rows).clone(graph::ShapeRef(parts)));
  reduce->setOperand(0, first.getResult(0));
  reduce.setDims(graph::Shape{0});
}

}  // namespace

Pass SpreadGathers(const Costs& costs) {
  return {"graph-spread-gathers", "Shares the lookups of a short sum between blocks",
          [costs](mlir::func::FuncOp function) {
            function.walk([&](graph::ReduceOp reduce) { Spread(reduce, costs); });
            return mlir::success();
          }};
}

}  // namespace modelc
