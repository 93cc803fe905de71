#include "compiler/indexing/sole_reduction.h"

#include "dialects/graph/layout.h"

namespace modelc {

std::optional<std::pair<mlir::Operation*, int64_t>> SoleReduction(mlir::Block& body) {
  const mlir::Value domain = DomainOf(body);
  const graph::Shape order = graph::IterationOrder(graph::TypeOf(domain));
  IndexSpace space;
  const Point point = LoopPoint(graph::TypeOf(domain), space);
  const auto found =
      llvm::filter_to_vector(TraceAccesses(body, point, space), [](const Access& access) {
        return access.value.getDefiningOp() && IsInlineReduction(access.value.getDefiningOp());
      });
  if (found.size() != 1 || order.empty() || mlir::isa<graph::AssertOp>(body.back().getPrevNode()) ||
      !EpiloguePath(found[0].value)) {
    return std::nullopt;
  }
  for (auto [dim, index] : llvm::enumerate(found[0].point)) {
    if (index.FirstStep(point[order.back()].AsAtom()) == 1)
      return std::pair(found[0].value.getDefiningOp(), dim);
  }
  return std::nullopt;
}

}  // namespace modelc
