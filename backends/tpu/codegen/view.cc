#include "backends/tpu/codegen/view.h"

#include "compiler/indexing/access.h"
#include "dialects/graph/layout.h"

namespace modelc::tpu {

View View::Of(mlir::RankedTensorType type) {
  return *Of(type.getShape(), [&](PointRef point) { return OffsetOf(type, point); });
}

View View::Flat(mlir::RankedTensorType type) {
  return *Of(graph::Product(graph::PhysicalShape(type)), [](PointRef point) { return point[0]; });
}

std::optional<View> View::Of(graph::ShapeRef sizes, llvm::function_ref<Index(PointRef)> offset_of) {
  IndexSpace space;
  View view;
  Point point;
  for (auto [coordinate, size] : llvm::enumerate(sizes)) {
    point.push_back(space.Variable(size));
    view.dims.push_back({static_cast<int64_t>(coordinate), size});
  }
  const Index offset = offset_of(point);
  if (offset.constant() != 0) return std::nullopt;
  graph::Shape least_stride(sizes.size(), INT64_MAX);
  for (auto [digit, factor] : offset.terms()) {
    const int64_t stride = factor.fixed();
    const Atom* atom = digit->kind == Atom::Kind::kRemainder ? digit->dividend.AsAtom() : digit;
    int64_t divisor = 1;
    if (atom && atom->kind == Atom::Kind::kQuotient) {
      divisor = atom->divisor.fixed();
      atom = atom->dividend.AsAtom();
    }
    if (!atom || !atom->IsLeaf() || stride < 0) return std::nullopt;
    const size_t coordinate = llvm::find(point, Index(atom)) - point.begin();
    view.dims[coordinate].digits.append({divisor, digit->size.fixed(), stride});
    least_stride[coordinate] = std::min(least_stride[coordinate], stride);
  }
  llvm::stable_sort(view.dims, [&](const Dim& a, const Dim& b) {
    return least_stride[a.coordinate] > least_stride[b.coordinate];
  });
  return view;
}

}  // namespace modelc::tpu
