#include "compiler/indexing/summary.h"

#include "llvm/ADT/SmallPtrSet.h"

namespace modelc {
namespace {

bool DependsOn(PointRef point, const Index& variable) {
  return variable.AsAtom() && llvm::any_of(point, [&](const Index& index) {
           return index.DependsOn(variable.AsAtom());
         });
}

// The dimensions of a contraction's result that only its second operand has.
graph::Shape FeatureDims(mlir::Operation* contraction) {
  auto dot = mlir::dyn_cast<graph::DotOp>(contraction);
  if (!dot) return {1};
  return graph::Sequence(graph::RankOf(dot) - std::ssize(dot.getRhsFree()), graph::RankOf(dot));
}

}  // namespace

Point SummedPoint(graph::ReduceOp summary, mlir::Value product, PointRef point) {
  return SamePlace(graph::TypeOf(DomainOf(*product.getParentBlock())),
                   EpiloguePoint(product, point), graph::TypeOf(summary.getInputs()[0]));
}

Point KeptPoint(graph::ReduceOp reduce, PointRef point) {
  return graph::Pick(point, graph::OtherDims(std::ssize(point), reduce.getDims()));
}

bool SumsEachColumn(graph::ReduceOp reduce, const Contraction& contraction) {
  IndexSpace space;
  const auto [axes, points] = contraction.Symbolic(space);
  const Point summed = SummedPoint(reduce, contraction.result, points.result);
  const Point kept = KeptPoint(reduce, summed);
  const Point reduced = graph::Pick(summed, reduce.getDims());
  Size columns = 1;
  for (auto [axis, size] : llvm::zip(axes, contraction.sizes)) {
    const bool is_column = DependsOn(points.b, axis) && !DependsOn(points.a, axis);
    if (DependsOn(is_column ? reduced : kept, axis)) return false;
    if (is_column) columns *= size;
  }
  return columns == graph::ElementCount(reduce.getResult(0));
}

bool FollowsContraction(graph::ReduceOp reduce) {
  constexpr size_t kMostVisits = 48;
  const mlir::RankedTensorType type = graph::TypeOf(reduce.getInputs()[0]);
  IndexSpace space;
  const Point point = LoopPoint(type, space);
  const Point kept = KeptPoint(reduce, point);
  auto is_feature = [&](PointRef features, const Index& variable) {
    return !variable.AsAtom() ||
           DependsOn(features, variable) == llvm::is_contained(kept, variable);
  };

  llvm::SmallVector<Access> found = llvm::map_to_vector(
      reduce.getInputs(), [&](mlir::Value input) { return Access{input, point}; });
  llvm::SmallPtrSet<mlir::Operation*, 16> seen;
  for (size_t i = 0; i < found.size() && i < kMostVisits; ++i) {
    const Access access = found[i];
    mlir::Operation* op = access.value.getDefiningOp();
    if (!op || op->getBlock() != reduce->getBlock() || !seen.insert(op).second) continue;
    if (IsOneToOne(op)) found.append(OperandAccesses(op, access.point, space));
    if (!IsContraction(op)) continue;
    const Point features = graph::Pick(access.point, FeatureDims(op));
    if (llvm::all_of(point, [&](const Index& index) { return is_feature(features, index); }))
      return true;
  }
  return false;
}

}  // namespace modelc
