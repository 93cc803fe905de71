#include "dialects/graph/layout.h"

#include "dialects/graph/ops.h"

namespace modelc::graph {
namespace {

// Dimensions of size 1 may stand anywhere in an order without changing it.
Shape WithoutUnitDims(ShapeRef order, SizesRef shape) {
  return llvm::filter_to_vector<6>(order, [&](int64_t dim) { return shape[dim] != 1; });
}

bool StoresAs(mlir::RankedTensorType type, const Layout& other) {
  const Layout own = LayoutOf(type);
  return own.tiled_dims == other.tiled_dims && own.tile_sizes == other.tile_sizes &&
         WithoutUnitDims(own.order, SizesOf(type)) == WithoutUnitDims(other.order, SizesOf(type));
}

}  // namespace

Layout Layout::WithMinor(int64_t rank, int64_t dim) {
  Layout layout{.order = OtherDims(rank, dim)};
  layout.order.push_back(dim);
  return layout;
}

int64_t Layout::TileSize(int64_t dim) const {
  const auto* found = llvm::find(tiled_dims, dim);
  return found == tiled_dims.end() ? 1 : tile_sizes[found - tiled_dims.begin()];
}

Layout LayoutOf(mlir::RankedTensorType type) {
  auto layout = mlir::dyn_cast_or_null<LayoutAttr>(type.getEncoding());
  if (!layout) return Layout::RowMajor(type.getRank());
  return {Shape(layout.getOrder()), Shape(layout.getTiledDims()), Shape(layout.getTileSizes())};
}

mlir::RankedTensorType WithLayout(mlir::RankedTensorType type, const Layout& layout) {
  if (StoresAs(type.dropEncoding(), layout)) return type.dropEncoding();
  return type.cloneWithEncoding(
      LayoutAttr::get(type.getContext(), layout.order, layout.tiled_dims, layout.tile_sizes));
}

Sizes PhysicalSizes(mlir::RankedTensorType type) {
  const Layout layout = LayoutOf(type);
  Sizes shape;
  for (int64_t dim : layout.order) {
    const int64_t tile = layout.TileSize(dim);
    shape.push_back(tile == 1 ? SizesOf(type)[dim] : CeilDiv(SizesOf(type)[dim], tile));
  }
  llvm::append_range(shape, layout.tile_sizes);
  return shape;
}

Size StorageSize(mlir::RankedTensorType type) {
  return Product(PhysicalSizes(type)) * ElementBytes(type.getElementType());
}

Shape IterationOrder(mlir::RankedTensorType type) {
  const Layout layout = LayoutOf(type);
  Shape order = layout.order;
  llvm::erase_if(order, [&](int64_t dim) { return llvm::is_contained(layout.tiled_dims, dim); });
  llvm::append_range(order, layout.tiled_dims);
  return WithoutUnitDims(order, SizesOf(type));
}

std::pair<size_t, size_t> FirstRun(SizesRef from, SizesRef to) {
  Size have = 1;
  for (size_t taken = 1; taken <= from.size(); ++taken) {
    have *= from[taken - 1];
    Size want = 1;
    for (size_t given = 1; given <= to.size(); ++given) {
      want *= to[given - 1];
      if (have == want) return {taken, given};
    }
  }
  return {from.size(), to.size()};
}

// Runs may be reordered in memory, but each must be kept whole.
std::optional<Layout> ReshapedLayout(mlir::RankedTensorType type, SizesRef shape) {
  const Layout layout = LayoutOf(type);
  if (!layout.tiled_dims.empty()) return std::nullopt;
  const Shape stored = IterationOrder(type);
  if (llvm::is_sorted(stored) || ElementCount(type) == 0) return Layout::RowMajor(shape.size());

  const Shape from = WithoutUnitDims(Sequence(0, type.getRank()), SizesOf(type));
  const Shape to = WithoutUnitDims(Sequence(0, shape.size()), shape);
  auto position = [&](int64_t dim) { return llvm::find(stored, dim) - stored.begin(); };
  Shape key(shape.size(), -1);  // Where each new dimension's run is stored.
  for (ShapeRef old_dims = from, new_dims = to; !old_dims.empty();) {
    const auto [taken, given] = FirstRun(Pick(SizesOf(type), old_dims), Pick(shape, new_dims));
    for (size_t i = 1; i < taken; ++i) {
      if (position(old_dims[i]) != position(old_dims[i - 1]) + 1) return std::nullopt;
    }
    for (int64_t dim : new_dims.take_front(given)) key[dim] = position(old_dims[0]);
    old_dims = old_dims.drop_front(taken);
    new_dims = new_dims.drop_front(given);
  }
  // A new dimension of size 1 stays beside the one before it, in case it grows.
  for (size_t dim = 1; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) key[dim] = key[dim - 1];
  }
  Layout reshaped = Layout::RowMajor(shape.size());
  llvm::stable_sort(reshaped.order, [&](int64_t a, int64_t b) { return key[a] < key[b]; });
  return reshaped;
}

Layout TransposedLayout(mlir::RankedTensorType type, ShapeRef permutation) {
  const Layout layout = LayoutOf(type);
  const Shape inverse = InversePermutation(permutation);
  return {Pick(inverse, layout.order), Pick(inverse, layout.tiled_dims), layout.tile_sizes};
}

mlir::RankedTensorType PartOf(mlir::RankedTensorType stack) {
  Layout layout = LayoutOf(stack);
  if (layout.order.empty() || layout.order[0] != 0 || layout.TileSize(0) != 1) return nullptr;
  layout.order.erase(layout.order.begin());
  for (int64_t& dim : llvm::concat<int64_t>(layout.order, layout.tiled_dims)) --dim;
  return WithLayout(TensorOf(SizesOf(stack).drop_front(), stack.getElementType()), layout);
}

Layout Stacked(const Layout& part) {
  Layout layout = part;
  for (int64_t& dim : llvm::concat<int64_t>(layout.order, layout.tiled_dims)) ++dim;
  layout.order.insert(layout.order.begin(), 0);
  return layout;
}

bool FillSamePlaces(mlir::RankedTensorType a, mlir::RankedTensorType b) {
  return BoolsLike(a) == BoolsLike(b) ||
         (ElementCount(a) == ElementCount(b) && LayoutOf(a).tiled_dims.empty() &&
          LayoutOf(b).tiled_dims.empty());
}

bool IsView(mlir::Operation* op) {
  if (!mlir::isa<ReshapeOp, TransposeOp, RelayoutOp>(op)) return false;
  const mlir::RankedTensorType from = TypeOf(op->getOperand(0)), to = TypeOf(op->getResult(0));
  if (auto transpose = mlir::dyn_cast<TransposeOp>(op)) {
    return StoresAs(to, TransposedLayout(from, transpose.getPermutation()));
  }
  if (mlir::isa<RelayoutOp>(op)) return StoresAs(to, LayoutOf(from));
  const std::optional<Layout> layout = ReshapedLayout(from, SizesOf(to));
  return layout && StoresAs(to, *layout);
}

mlir::Value ViewedValue(mlir::Value value) {
  while (value.getDefiningOp() && IsView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

}  // namespace modelc::graph
