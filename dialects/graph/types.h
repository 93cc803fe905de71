// Shapes, and small queries on the graph dialect's tensor types.
//
// A type's dimensions are encoded Sizes, so MLIR's own getShape and getNumElements are meaningless.
// SizesOf and ElementCount serve any type. ShapeOf and CountOf give integers, and throw SizeError
// if a size is open.

#ifndef MODELC_DIALECTS_GRAPH_TYPES_H_
#define MODELC_DIALECTS_GRAPH_TYPES_H_

#include <cstdint>
#include <ranges>
#include <string>

#include "dialects/graph/size.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace modelc::graph {

// Fixed sizes of dimensions, or any other list with an integer for each.
using Shape = llvm::SmallVector<int64_t, 6>;
using ShapeRef = llvm::ArrayRef<int64_t>;

// Bounds every size, stride and padding, so that index arithmetic cannot overflow.
inline constexpr int64_t kMaxElements = limits::kElements;

inline mlir::RankedTensorType TypeOf(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}
template <typename List>
concept ListOfSizes = std::same_as<std::ranges::range_value_t<List>, Size>;

inline int64_t Product(ShapeRef shape) { return mlir::ShapedType::getNumElements(shape); }
Size Product(const ListOfSizes auto& sizes) {
  Size product = 1;
  for (const Size size : sizes) product *= size;
  return product;
}

inline SizesRef SizesOf(mlir::RankedTensorType type) { return type.getShape(); }
inline SizesRef SizesOf(mlir::Value value) { return SizesOf(TypeOf(value)); }
// These take a value or its type.
Size ElementCount(auto tensor) { return Product(SizesOf(tensor)); }
bool IsOpen(auto tensor) { return SizesOf(tensor).is_open(); }
ShapeRef ShapeOf(auto tensor) { return SizesOf(tensor).fixed(); }
int64_t CountOf(auto tensor) { return ElementCount(tensor).fixed(); }
Shape TypicalShapeOf(auto tensor) { return SizesOf(tensor).typical(); }
int64_t TypicalCountOf(auto tensor) { return ElementCount(tensor).typical(); }

inline mlir::RankedTensorType TensorOf(SizesRef sizes, mlir::Type element) {
  return mlir::RankedTensorType::get(sizes.encoded(), element);
}
// With the same element type and layout.
inline mlir::RankedTensorType WithSizes(mlir::RankedTensorType type, SizesRef sizes) {
  return type.clone(sizes.encoded());
}

inline int64_t RankOf(mlir::Value value) { return TypeOf(value).getRank(); }
inline mlir::Type ElementOf(mlir::Value value) { return TypeOf(value).getElementType(); }
inline bool IsFloat(mlir::Value value) { return ElementOf(value).isFloat(); }

// Bools take a byte.
inline int64_t ElementBytes(mlir::Type element) {
  return (element.getIntOrFloatBitWidth() + 7) / 8;
}

// The product, or kMaxElements + 1 if the non-zero sizes multiply to more than kMaxElements.
inline int64_t BoundedProduct(ShapeRef shape) {
  int64_t product = 1;
  for (int64_t size : shape) {
    if (size > kMaxElements / product) return kMaxElements + 1;
    if (size > 0) product *= size;
  }
  return llvm::is_contained(shape, 0) ? 0 : product;
}

// Whether the sizes are sure to be beyond kMaxElements, by the rule above.
inline bool IsTooLarge(SizesRef sizes) {
  Shape least = llvm::map_to_vector<6>(sizes, [](Size size) { return size.least(); });
  return BoundedProduct(least) > kMaxElements;
}

// begin, begin + 1, ..., end - 1.
inline Shape Sequence(int64_t begin, int64_t end) {
  Shape sequence;
  for (int64_t i = begin; i < end; ++i) sequence.push_back(i);
  return sequence;
}

// One list after another. A number counts as a list, and the result is Sizes if any of them is.
template <typename... Lists>
auto Join(const Lists&... lists) {
  if constexpr ((std::is_convertible_v<const Lists&, ShapeRef> && ...)) {
    Shape joined;
    (llvm::append_range(joined, ShapeRef(lists)), ...);
    return joined;
  } else {
    Sizes joined;
    (llvm::append_range(joined, SizesRef(lists)), ...);
    return joined;
  }
}

// values[positions[0]], values[positions[1]], ...
template <typename Values>
auto Pick(const Values& values, ShapeRef positions) {
  llvm::SmallVector<typename Values::value_type, 6> picked;
  for (int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

// The dimensions below `rank` that are in neither list, in order.
inline Shape OtherDims(int64_t rank, ShapeRef dims, ShapeRef more_dims = {}) {
  Shape others = Sequence(0, rank);
  llvm::erase_if(others, [&](int64_t dim) {
    return llvm::is_contained(dims, dim) || llvm::is_contained(more_dims, dim);
  });
  return others;
}

inline bool IsPermutation(ShapeRef values) {
  Shape sorted(values);
  llvm::sort(sorted);
  return sorted == Sequence(0, std::ssize(values));
}

inline Shape InversePermutation(ShapeRef permutation) {
  Shape inverse(permutation.size());
  for (auto [position, dim] : llvm::enumerate(permutation)) inverse[dim] = position;
  return inverse;
}

inline Shape RowMajorStrides(ShapeRef shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim) {
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  }
  return strides;
}

Sizes RowMajorStrides(const ListOfSizes auto& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t dim = sizes.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * sizes[dim - 1];
  return strides;
}

// "[batch, 3]"
inline std::string Show(SizesRef sizes) {
  auto text = [](Size size) { return size.ToString(); };
  return "[" + llvm::join(llvm::map_range(sizes, text), ", ") + "]";
}

// These two pass other types through, because parsers call them before anything is verified.
inline mlir::Type BoolsLike(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor ? tensor.clone(mlir::IntegerType::get(type.getContext(), 1)) : type;
}
inline mlir::Type ScalarLike(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor ? mlir::RankedTensorType::get({}, tensor.getElementType()) : type;
}

}  // namespace modelc::graph

#endif  // MODELC_DIALECTS_GRAPH_TYPES_H_
