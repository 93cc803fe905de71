#include "backends/tpu/codegen/roles.h"

#include "dialects/graph/layout.h"

namespace modelc::tpu {

using graph::Join;
using graph::ShapeRef;
using llvm::divideCeil;

Operand::Operand(mlir::Value value, PointRef point, PointRef axes)
    : type_(graph::TypeOf(value)),
      element_bytes_(graph::ElementBytes(type_.getElementType())),
      is_tiled_(!graph::LayoutOf(type_).tiled_dims.empty()) {
  for (const Index& coordinate : point) {
    steps_.push_back(llvm::map_to_vector<6>(axes, [&](const Index& axis) {
      return axis.AsAtom() ? coordinate.FactorOf(axis.AsAtom())->fixed() : 0;
    }));
  }
  const graph::Shape stored = graph::IterationOrder(type_);
  if (!stored.empty()) minor_ = stored.back();
}

bool Operand::Uses(int64_t axis) const {
  return llvm::any_of(steps_, [&](ShapeRef steps) { return steps[axis] != 0; });
}

bool Operand::IsContiguousAlong(int64_t axis) const {
  return minor_ != graph::kNoDim && steps_[minor_][axis] == 1;
}

bool Operand::EndsWith(int64_t axis, int64_t size) const {
  return llvm::any_of(llvm::enumerate(steps_), [&](const auto& dim) {
    return dim.value()[axis] == 1 && llvm::count(dim.value(), 0) + 1 == std::ssize(dim.value()) &&
           type_.getDimSize(dim.index()) == size;
  });
}

Operand::BoxBytes Operand::Bytes(ShapeRef counts) const {
  double held = element_bytes_, moved = element_bytes_;
  for (auto [dim, steps] : llvm::enumerate(steps_)) {
    int64_t extent = 1;
    for (auto [step, count] : llvm::zip(steps, counts)) extent += step * (count - 1);
    const int64_t size = type_.getDimSize(dim), inside = std::min(extent, size);
    const bool is_minor = static_cast<int64_t>(dim) == minor_;
    held *= is_minor && is_tiled_ ? llvm::alignTo(extent, kLanes) : extent;
    moved *= is_minor && (is_tiled_ || inside < size) ? llvm::alignTo(inside, kLanes) : inside;
  }
  return {held, moved};
}

Roles Roles::Of(const Contraction& contraction, const Operand& a, const Operand& b,
                const Chip& chip) {
  const ShapeRef sizes = SizesRef(contraction.sizes).fixed();
  Roles roles{.column = contraction.column};
  for (int64_t axis : Join(contraction.batch, contraction.rows)) {
    if (sizes[axis] > 1) (b.Uses(axis) ? roles.batch : roles.rows).push_back(axis);
  }
  // An array can be fed along either of an operand's axes, if that is contiguous.
  const bool a_by_rows =
      llvm::any_of(roles.rows, [&](int64_t axis) { return a.IsContiguousAlong(axis); });
  auto merit = [&](int64_t axis) {
    const bool is_direct =
        sizes[axis] == 1 || ((a_by_rows || a.IsContiguousAlong(axis)) &&
                             (b.IsContiguousAlong(roles.column) || b.IsContiguousAlong(axis)));
    return sizes[axis] * (is_direct ? kSublanes : 1.0) / divideCeil(sizes[axis], chip.array_rows());
  };
  roles.depth = *llvm::max_element(contraction.depth,
                                   [&](int64_t x, int64_t y) { return merit(x) < merit(y); });
  roles.outer_depth = llvm::filter_to_vector<6>(
      contraction.depth, [&](int64_t axis) { return axis != roles.depth && sizes[axis] > 1; });

  auto fill = [&](int64_t axis) {
    const bool has_to = !a.IsContiguousAlong(roles.depth) && a.IsContiguousAlong(axis);
    return (has_to ? kSublanes : 1.0) * sizes[axis] / llvm::alignTo(sizes[axis], kSublanes);
  };
  llvm::stable_sort(roles.rows, [&](int64_t x, int64_t y) { return fill(x) < fill(y); });
  return roles;
}

}  // namespace modelc::tpu
