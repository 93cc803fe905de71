#include "backends/tpu/codegen/indices.h"

namespace modelc::tpu {
namespace {

using Coverage = Indices::Coverage;

void Include(Coverage& all, const Coverage& part) {
  all = {std::max(all[0], part[0]), std::max(all[1], part[1])};
}

}  // namespace

Index Indices::BindPosition(Val value, int64_t size) {
  Index variable = Bind(value, size);
  positions_.insert(variable.AsAtom());
  return variable;
}

bool Indices::IsFixed(const Atom* variable) const {
  const Index index(variable);
  return positions_.contains(variable) || (variable->lanes == 1 && IsBound(index) &&
                                           ScopeOf(index, builder_.entry()) == builder_.entry());
}

Index Indices::Along(Axis axis, int64_t size) {
  size = std::min<int64_t>(size, builder_.CountAlong(axis));
  auto [found, is_new] = places_.try_emplace({axis, size});
  if (is_new) {
    const KernelBuilder::Hoist hoist(builder_, builder_.entry());
    const Val iota = builder_.Iota(axis);
    coverages_[iota.value] = axis == Axis::rows_ ? Coverage{size, 1} : Coverage{1, size};
    found->second = Bind(iota, size);
  }
  return found->second;
}

Coverage Indices::CoverageOf(mlir::Value value) {
  if (!mlir::isa<mlir::VectorType>(value.getType())) return {1, 1};
  if (auto found = coverages_.find(value); found != coverages_.end()) return found->second;
  mlir::Operation* op = value.getDefiningOp();
  Coverage coverage = {1, 1};
  if (!op || op->getNumRegions() > 0 || mlir::isa<IotaOp, PermuteOp>(op)) {
    coverage = {builder_.rows(), kLanes};
  } else if (auto counts = op->getAttrOfType<mlir::DenseI64ArrayAttr>("counts")) {
    coverage = {counts[0], counts[1]};
  } else {
    for (mlir::Value operand : op->getOperands()) Include(coverage, CoverageOf(operand));
    // Lanes beyond those that were combined may need the result too.
    if (auto across = mlir::dyn_cast<AcrossOp>(op))
      coverage[static_cast<int>(across.getAxis())] = 1;
  }
  return coverages_[value] = coverage;
}

Coverage Indices::CoverageOf(PointRef point) {
  Coverage coverage = {1, 1};
  for (const Index& index : point) {
    for (auto [atom, factor] : index.terms()) {
      if (atom->lanes > 1)
        Include(coverage,
                atom->IsLeaf() ? CoverageOf(Emit(atom).value) : CoverageOf(atom->dividend));
    }
  }
  return coverage;
}

Footprint Indices::FootprintOf(const Index& offset) {
  Footprint footprint{offset};
  Pattern& pattern = footprint.pattern;
  llvm::copy(CoverageOf(offset), pattern.counts.begin());
  bool has_whole_rows = true;
  for (auto [atom, factor] : offset.terms()) {
    if (atom->lanes == 1) continue;
    footprint.base = footprint.base - Index(atom) * factor;
    if (auto iota = atom->IsLeaf() ? Emit(atom).value.getDefiningOp<IotaOp>() : nullptr) {
      pattern.strides[static_cast<int>(iota.getAxis())] += factor.fixed();
    } else {
      footprint.is_regular = false;
      has_whole_rows &= CoverageOf(Index(atom))[1] == 1;
    }
  }
  if (!has_whole_rows) pattern.strides[1] = 0;
  return footprint;
}

Vals Indices::ForEachVector(const Grid& grid, PointRef origin, graph::ShapeRef axes, Point& point,
                            const Vals& initial, Visit visit) {
  if (axes.empty()) return visit(initial);
  const int64_t axis = axes[0], size = grid.sizes[axis], unit = grid.spread.Unit(axis);
  const int64_t lanes = axis == grid.spread.lane_axis ? kLanes : 1;
  Index within = Along(Axis::lanes_, std::min(size, lanes));
  if (axis == grid.spread.row_axis)
    within = within + Along(Axis::rows_, llvm::divideCeil(size, lanes)) * lanes;

  auto body = [&](const Index& vector, const Vals& carried) {
    point[axis] = origin[axis] + vector * unit + within;
    return ForEachVector(grid, origin, axes.drop_front(), point, carried, visit);
  };
  const int64_t count = llvm::divideCeil(grid.blocks[axis], unit);
  if (count == 1 || origin[axis].max().fixed() + (count - 1) * unit < size)
    return For(count, initial, body);
  const Val left = (size + unit - 1 - Emit(origin[axis])) / unit;
  return For(left.Like(0), Min(left, count), count, initial, body);
}

void Indices::ForEachVector(const Grid& grid, PointRef origin, graph::ShapeRef axes, Point& point,
                            llvm::function_ref<void()> visit) {
  ForEachVector(grid, origin, axes, point, {}, [&](const Vals& none) {
    visit();
    return none;
  });
}

std::optional<Val> Indices::Inside(const Grid& grid, PointRef point) {
  std::optional<Val> inside;
  for (int64_t axis : grid.order) {
    const Index& index = point[axis];
    const int64_t size = grid.sizes[axis];
    if (index.max().fixed() < size && (index.lanes() == 1 || size % grid.spread.Unit(axis) == 0))
      continue;
    const Val holds = EmitNarrow(index) < size;
    inside = inside ? *inside & holds : holds;
  }
  return inside;
}

Vals Indices::TestRange(const Index& index, Size limit, const Vals& otherwise,
                        llvm::function_ref<Vals(const Index&)> then) {
  const int64_t size = limit.fixed();
  auto blend = [&](const Index& tested) {
    Vals results = then(tested);
    if (index.lanes() == 1) return results;
    const Val value = Emit(index, size <= INT32_MAX ? TypeFor(index) : DType::kI64);
    const Val inside = Bitcast(value, UnsignedLike(value.dtype)) < size;
    for (auto [result, other] : llvm::zip(results, otherwise))
      result = Select(inside, result, other);
    return results;
  };
  const auto [least, count] = index.Hull([](const Atom* atom) { return atom->lanes > 1; });
  if (least.min().fixed() + count > 0 && least.max().fixed() < size) return blend(index);

  // A whole vector may be outside. What depends on copies of the variables stays in the branch.
  llvm::SmallDenseMap<const Atom*, Index> copies;
  auto copy = [&](const Atom* atom) {
    if (IsFixed(atom)) return Index(atom);
    return copies.contains(atom) ? copies[atom] : copies[atom] = Bind(Emit(atom), atom->size);
  };
  const Val overlaps = Bitcast(Emit(least + (count - 1)), DType::kU64) < size + count - 1;
  return builder_.If(overlaps, [&] { return blend(index.Substitute(copy)); }, otherwise);
}

}  // namespace modelc::tpu
