// Layouts as values to compute with. base.td's LayoutAttr describes them.

#ifndef MODELC_DIALECTS_GRAPH_LAYOUT_H_
#define MODELC_DIALECTS_GRAPH_LAYOUT_H_

#include <optional>

#include "dialects/graph/types.h"
#include "mlir/IR/Operation.h"

namespace modelc::graph {

struct Layout {
  static Layout RowMajor(int64_t rank) { return {.order = Sequence(0, rank)}; }

  // Row-major, except that `dim` comes last.
  static Layout WithMinor(int64_t rank, int64_t dim);

  // The tile's size along `dim`, or 1.
  int64_t TileSize(int64_t dim) const;

  bool operator==(const Layout&) const = default;

  Shape order;  // Major to minor.
  Shape tiled_dims;
  Shape tile_sizes;
};

Layout LayoutOf(mlir::RankedTensorType type);

// A layout that stores the elements exactly as row-major does becomes no encoding at all.
mlir::RankedTensorType WithLayout(mlir::RankedTensorType type, const Layout& layout);

// The shape of the row-major array in memory: the dimensions in order, then the tiles.
Sizes PhysicalSizes(mlir::RankedTensorType type);
inline Shape PhysicalShape(mlir::RankedTensorType type) {
  return Shape(SizesRef(PhysicalSizes(type)).fixed());
}

// In bytes. Only the first takes an open type as it is.
Size StorageSize(mlir::RankedTensorType type);
inline int64_t StorageBytes(mlir::RankedTensorType type) { return StorageSize(type).fixed(); }
inline int64_t TypicalBytes(mlir::RankedTensorType type) { return StorageSize(type).typical(); }

// The dimensions of more than one element, from major to minor, ending with the one along which
// neighbours lie next to each other.
Shape IterationOrder(mlir::RankedTensorType type);

// A reshape splits both shapes into *runs* with equal products: [2, 3, 4] to [6, 2, 2] has the runs
// {2, 3} → {6} and {4} → {2, 2}. This gives how many dimensions of each the first run has. If
// algebra does not show open products to be equal, the run has all of them.
std::pair<size_t, size_t> FirstRun(SizesRef from, SizesRef to);

// The layout under which reshaping to `shape` moves nothing, if there is one.
std::optional<Layout> ReshapedLayout(mlir::RankedTensorType type, SizesRef shape);

// The layout under which transposing moves nothing.
Layout TransposedLayout(mlir::RankedTensorType type, ShapeRef permutation);

// The type of each of the tensors that lie one after another along the first dimension. It is null
// if the layout mixes them.
mlir::RankedTensorType PartOf(mlir::RankedTensorType stack);
// The layout in which tensors of this layout lie one after another along a new first dimension.
Layout Stacked(const Layout& part);

// Whether each place in memory that holds an element of one type holds an element of the other.
bool FillSamePlaces(mlir::RankedTensorType a, mlir::RankedTensorType b);

// Whether the op's result is its operand's bytes, unmoved.
bool IsView(mlir::Operation* op);

// The value whose bytes these are, behind any views.
mlir::Value ViewedValue(mlir::Value value);

}  // namespace modelc::graph

#endif  // MODELC_DIALECTS_GRAPH_LAYOUT_H_
