// Operators that make tensors, or change their shapes.

#include <cmath>

#include "compiler/frontend/onnx/bounds.h"
#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {
namespace {

Values Constant(Node& node) {
  for (const char* name :
       {"value", "sparse_value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (node.Has(name)) return {node.Literal(node.Tensor(name))};
  }
  node.RefuseUnread();
  return node.Invalid("has no value");
}

Values ConstantOfShape(Node& node) {
  const HostTensor value = node.Has("value") ? node.Tensor("value") : HostTensor::Zeros({});
  if (value.count() != 1) return node.Invalid("needs a value of one element");
  const auto [sizes, bound] = node.ExtentsFrom(0);
  return node.Give({{node.BroadcastTo(node.Literal(value.Reshaped({})), sizes), bound}});
}

// How far the limit is from the start. For integers, that may be fixed while both move.
std::optional<double> FixedDistance(Node& node) {
  if (!node.In(0).is_float()) {
    const auto start = node.known().Trace(node.Input(0), 0),
               limit = node.known().Trace(node.Input(1), 0);
    if (start.base == limit.base && start.index == limit.index)
      return static_cast<double>(static_cast<long double>(limit.constant) - start.constant);
    if (!start.base && start.constant == 0 && node.BoundedElement(1, 0)) return std::nullopt;
  }
  return node.Known(1).DoubleAt(0) - node.Known(0).DoubleAt(0);
}

Values Range(Node& node) {
  const mlir::Type element = ElementOf(node.Input(0));
  const Expr limit = node.Scalar(1, element), delta = node.Scalar(2, element);
  // stash_type only concerns 16-bit floats.
  node.Ignore("stash_type");
  const Expr first = node.Scalar(0, element);
  const Expr start = first.is_float() && first.bits() == 16 ? node.Stashed(first) : first;
  const double step = node.Known(delta).DoubleAt(0);
  if (!node.ok() || step == 0) return node.Invalid("needs a delta that is not 0");
  const std::optional<double> distance = FixedDistance(node);
  if (!distance && step == 1) {
    const auto [sizes, bound] = node.ExtentsFrom(1);
    return node.Give({{node.Iota(element, sizes, 0), bound}});
  }
  const double count = std::ceil((distance ? *distance : node.Known(limit).DoubleAt(0)) / step);
  if (std::isnan(count) || count > graph::kMaxElements)
    return node.Invalid("has too many elements");
  const Expr steps =
      expand::Iota(node, start.dtype(), static_cast<int64_t>(std::max(count, 0.0)), 0);
  return {As(steps * As(delta, start) + start, first)};
}

Values EyeLike(Node& node) {
  if (!node.HasRanks(2)) return {};
  auto iota = [&](int64_t dim) { return expand::Iota(node, DType::kI64, node.In(0).shape(), dim); };
  return {node.Convert(Equal(iota(1) - iota(0), node.Int("k", 0)),
                       node.ElementOr("dtype", ElementOf(node.Input(0))))};
}

Values ShapeOfInput(Node& node) {
  const Item input = node.ItemAt(0);
  const ShapeRef shape = ShapeOf(input.tensor);
  auto limit = [rank = std::ssize(shape)](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = limit(node.Int("start", 0));
  const int64_t count = std::max<int64_t>(limit(node.Int("end", shape.size())) - start, 0);
  return {input.bound ? node.SliceDim(RealShape(node, input), 0, start, count)
                      : node.IntegerList(shape.slice(start, count))};
}

Values Size(Node& node) {
  const Item input = node.ItemAt(0);
  if (!input.bound) return {node.Number(CountOf(input.tensor), DType::kI64)};
  const Value count = RealCount(node, input);
  node.known().AddSize(count, CountOf(input.tensor));
  return {count};
}

// With a bounded input, the size that is left open depends on data too.
Values ReshapeBounded(Node& node, Shape shape, std::optional<Bound> bound) {
  const Item input = node.ItemAt(0);
  if (!input.bound) return node.Unsupported("a shape that depends on data");
  const Expr count = RealCount(node, input);
  const int64_t most = CountOf(input.tensor), most_size = ShapeOf(input.tensor)[input.bound->dim];
  if (auto* open = llvm::find(shape, -1); open != shape.end()) {
    const int64_t others = std::max<int64_t>(graph::BoundedProduct(shape), 1);
    *open = most / others;
    if (!bound)
      bound = {open - shape.begin(), *open == most_size && most % others == 0
                                         ? input.bound->size
                                         : (count / others).value};
  }
  const Item result(node.Splat(0, ElementOf(input.tensor), shape), bound);
  if (!bound || !node.ok())
    return node.Unsupported("a fixed shape for a size that depends on data");
  node.Assert(Equal(count, RealCount(node, result)),
              "the number of elements does not fit the new shape");
  return node.Give({{Rearranged(node, input, shape, *bound), bound}});
}

Values Reshape(Node& node) {
  const Item input = node.ItemAt(0);
  const ShapeRef from = ShapeOf(input.tensor);
  const Extents wanted = node.ExtentsFrom(1);
  auto [shape, bound] = wanted;
  const bool keeps_zeros = node.Flag("allowzero");
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (size != 0 || keeps_zeros || dim >= from.size()) continue;
    size = from[dim];
    if (input.bound && std::cmp_equal(input.bound->dim, dim)) bound = input.bound;
  }
  if (input.bound || bound) return ReshapeBounded(node, shape, bound);
  if (auto* open = llvm::find(shape, -1); open != shape.end()) {
    const int64_t others = graph::BoundedProduct(shape);  // This passes over the -1.
    if (others == 0 || CountOf(input.tensor) % others != 0) {
      return node.Invalid("cannot make " + graph::Show(wanted.sizes) + " of " + graph::Show(from));
    }
    *open = CountOf(input.tensor) / others;
  }
  return {node.Reshape(input.tensor, shape)};
}

Values Flatten(Node& node) {
  const ShapeRef shape = ShapeOf(node.Input(0));
  int64_t axis = node.Int("axis", 1);
  if (axis != std::ssize(shape)) axis = node.Axis(axis, std::ssize(shape));
  return {node.Reshape(node.Input(0), {graph::Product(shape.take_front(axis)),
                                       graph::Product(shape.drop_front(axis))})};
}

Values Squeeze(Node& node) {
  const ShapeRef from = ShapeOf(node.Input(0));
  const Shape axes = node.Axes(node.IntsFrom(1, "axes").value_or(Shape()), std::ssize(from));
  Shape shape;
  for (auto [dim, size] : llvm::enumerate(from)) {
    if (axes.empty() ? size != 1 : !llvm::is_contained(axes, dim)) shape.push_back(size);
  }
  return {node.Reshape(node.Input(0), shape)};
}

Values Unsqueeze(Node& node) {
  const std::optional<Shape> given = node.IntsFrom(1, "axes");
  if (!given) return node.Invalid("needs axes");
  Shape shape(ShapeOf(node.Input(0)));
  Shape axes = node.Axes(*given, shape.size() + given->size());
  llvm::sort(axes);
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {node.Reshape(node.Input(0), shape)};
}

Values Transpose(Node& node) {
  const Shape reversed(llvm::reverse(graph::Sequence(0, RankOf(node.Input(0)))));
  return {node.Transpose(node.Input(0), node.Ints("perm", reversed))};
}

Values Expand(Node& node) {
  const Item input = node.ItemAt(0);
  const ShapeRef from = ShapeOf(input.tensor);
  auto [sizes, bound] = node.ExtentsFrom(1);
  const Shape shape = node.CommonShape(from, sizes);
  const int64_t added = std::ssize(shape) - std::ssize(from),
                spare = std::ssize(shape) - std::ssize(sizes);
  if (bound) bound->dim += spare;
  if (input.bound) {
    const int64_t dim = input.bound->dim + added;
    const bool fits = bound ? bound->dim == dim && shape[dim] == from[dim - added]
                            : dim < spare || sizes[dim - spare] == 1;
    if (!fits) return node.Unsupported("two sizes that depend on data");
    if (bound) AssertSameSize(node, bound->size, input.bound->size);
    bound = {dim, input.bound->size};
  } else if (bound && bound->dim >= added && from[bound->dim - added] != 1) {
    return node.Unsupported("a size that depends on data");
  }
  return node.Give({{node.BroadcastTo(input.tensor, shape), bound}});
}

Values Tile(Node& node) {
  const Shape repeats = *node.IntsFrom(1);
  const ShapeRef from = ShapeOf(node.Input(0));
  if (repeats.size() != from.size()) return node.Invalid("needs one repeat count for each axis");
  Shape spread, dims, shape;
  for (auto [count, size] : llvm::zip(repeats, from)) {
    spread.append({count, size});
    dims.push_back(std::ssize(spread) - 1);
    shape.push_back(graph::BoundedProduct({count, size}));
  }
  return {node.Reshape(node.Broadcast(node.Input(0), spread, dims), shape)};
}

Values Concat(Node& node) {
  return {node.Concat(node.AllInputs(), node.Axis(node.Int("axis"), RankOf(node.Input(0))))};
}

Values Split(Node& node) {
  const Value input = node.Input(0);
  const int64_t axis = node.Axis(node.Int("axis", 0), RankOf(input));
  const int64_t count = node.output_count();
  if (!node.ok() || count == 0 || node.Int("num_outputs", count) != count)
    return node.Invalid("has the wrong num_outputs");
  const int64_t total = ShapeOf(input)[axis], part = llvm::divideCeilSigned(total, count);
  Shape equal_parts(count, part);
  equal_parts.back() = total - part * (count - 1);

  Values parts;
  int64_t start = 0;
  for (int64_t size : node.IntsFrom(1, "split").value_or(equal_parts)) {
    parts.push_back(node.SliceDim(input, axis, start, size));
    if (node.ok()) start += size;
  }
  const bool fits = start == total && std::ssize(parts) == count;
  return fits ? parts : node.Invalid("has sizes that do not match its input and outputs");
}

Values DepthToSpace(Node& node) {
  const int64_t block = node.Int("blocksize");
  if (!node.HasRanks(4) || block < 1 || block > INT16_MAX)
    return node.Invalid("needs a positive blocksize");
  const Expr x = node.In(0);
  const ShapeRef shape = x.shape();
  const int64_t channels = shape[1] / block / block;
  const Expr blocks = node.Choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? Moved(x.Reshaped(Replaced(shape, 1, {block, block, channels})), 3, 1)
                          : x.Reshaped(Replaced(shape, 1, {channels, block, block}));
  return {Transposed(blocks, {0, 1, 4, 2, 5, 3})
              .Reshaped({shape[0], channels, shape[2] * block, shape[3] * block})};
}

Values SpaceToDepth(Node& node) {
  const int64_t block = node.Int("blocksize");
  if (!node.HasRanks(4) || block < 1 || block > INT16_MAX)
    return node.Invalid("needs a positive blocksize");
  const ShapeRef shape = node.In(0).shape();
  const int64_t height = shape[2] / block, width = shape[3] / block;
  const Expr blocks = node.In(0).Reshaped({shape[0], shape[1], height, block, width, block});
  const bool channels_inside = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return {
      Transposed(blocks, channels_inside ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4})
          .Reshaped({shape[0], graph::BoundedProduct({shape[1], block, block}), height, width})};
}

constexpr Operator kOperators[] = {
    {"Concat", 1, Concat},
    {"Constant", 0, Constant},
    {"ConstantOfShape", 1, ConstantOfShape},
    {"DepthToSpace", 1, DepthToSpace},
    {"Expand", 2, Expand, Operator::kBounded},
    {"EyeLike", 1, EyeLike},
    {"Flatten", 1, Flatten},
    {"Range", 3, Range},
    {"Reshape", 2, Reshape, Operator::kBounded},
    {"Shape", 1, ShapeOfInput, Operator::kBounded},
    {"Size", 1, Size, Operator::kBounded},
    {"SpaceToDepth", 1, SpaceToDepth},
    {"Split", 1, Split},
    {"Squeeze", 1, Squeeze},
    {"Tile", 2, Tile},
    {"Transpose", 1, Transpose},
    {"Unsqueeze", 1, Unsqueeze},
};

}  // namespace

Operators ShapeOperators() { return kOperators; }

}  // namespace modelc::onnx
