// graph-expand-thin-dots: makes a reduction of each dot that reuses no element, as a product with a
// vector does not. It comes after graph-fuse-attention, which has to see the dots of a single
// query.

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"

namespace modelc {
namespace {

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  bool changed = false;
  function.walk([&](graph::DotOp dot) {
    if (!IsThin(dot)) return;
    mlir::OpBuilder op_builder(dot);
    graph::Builder builder(op_builder, dot.getLoc());
    dot.replaceAllUsesWith(AsSumOfProducts(dot, builder));
    dot.erase();
    changed = true;
  });
  return changed ? ApplyRewrites(function) : mlir::success();
}

}  // namespace

Pass ExpandThinDots() {
  return {"graph-expand-thin-dots", "Makes reductions of products with vectors", RunOn};
}

}  // namespace modelc
