// Operators that make tensors, or change their shapes.

#include <cmath>

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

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
  return {node.BroadcastTo(node.Literal(value.Reshaped({})), node.SizesFrom(0))};
}

Size LengthOfRange(Node& node, Expr start, Expr limit, Expr delta) {
  const bool knows_delta = node.IsKnown(delta);
  const double step = knows_delta ? node.Known(delta).DoubleAt(0) : 0;
  constexpr const char* kNoDelta = "needs a delta that is not 0";
  if (knows_delta && step == 0) node.Invalid(kNoDelta);
  if (!node.ok()) return 0;
  if (!knows_delta) node.Assert(NotEqual(delta, 0), llvm::Twine("Range ") + kNoDelta);
  KnownSizes& sizes = node.sizes();
  Size count;
  if (knows_delta && !start.is_float()) {
    // The distance may be fixed while both ends move.
    const Size distance = sizes.Follow(limit)[0] - sizes.Follow(start)[0];
    const int64_t stride = std::min<double>(std::abs(step), 0x1p62);
    count = CeilDiv(step < 0 ? -distance : distance, stride);
  } else if (knows_delta && node.IsKnown(start) && node.IsKnown(limit)) {
    const double length =
        std::ceil((node.Known(limit).DoubleAt(0) - node.Known(start).DoubleAt(0)) / step);
    count = std::isnan(length) ? INT64_MAX : static_cast<int64_t>(std::clamp(length, 0.0, 0x1p62));
  } else {
    // In f64, as above. In f32, 7 / 0.7 would round down to 10, and lose the last element.
    const Expr distance = start.is_float() ? limit.To(DType::kF64) - start.To(DType::kF64)
                                           : (limit - start).To(DType::kF64);
    count = sizes.Follow(Ceil(distance / delta.To(DType::kF64)).To(DType::kI64))[0];
  }
  count = sizes.Define(sizes.IsCount(count, node) ? count : MaxSize(count, 0), node);
  if (count.least() > graph::kMaxElements) node.Invalid("has too many elements");
  return count;
}

Values Range(Node& node) {
  const mlir::Type element = ElementOf(node.Input(0));
  const Expr limit = node.Scalar(1, element), delta = node.Scalar(2, element);
  // stash_type only concerns 16-bit floats.
  node.Ignore("stash_type");
  const Expr first = node.Scalar(0, element);
  const Expr start = first.is_float() && first.bits() == 16 ? node.Stashed(first) : first;
  const Expr steps = expand::Iota(node, start.dtype(), LengthOfRange(node, first, limit, delta), 0);
  return {As(steps * As(delta, start) + start, first)};
}

Values EyeLike(Node& node) {
  if (!node.HasRanks(2)) return {};
  auto iota = [&](int64_t dim) { return expand::Iota(node, DType::kI64, node.In(0).sizes(), dim); };
  return {node.Convert(Equal(iota(1) - iota(0), node.Int("k", 0)),
                       node.ElementOr("dtype", ElementOf(node.Input(0))))};
}

Values ShapeOfInput(Node& node) {
  const SizesRef shape = node.In(0).sizes();
  auto limit = [rank = std::ssize(shape)](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = limit(node.Int("start", 0));
  const int64_t count = std::max<int64_t>(limit(node.Int("end", shape.size())) - start, 0);
  const SizesRef wanted = shape.slice(start, count);
  if (!wanted.is_open()) return {node.IntegerList(wanted.fixed())};
  const auto sizes = llvm::map_to_vector(
      wanted, [&](Size size) { return node.Wrap(node.sizes().Dimension(size, node)); });
  return {node.sizes().Simplified(Stack(sizes, 0), node)};
}

Values SizeOfInput(Node& node) {
  return {node.sizes().Simplified(node.sizes().Dimension(ElementCount(node.Input(0)), node), node)};
}

// Data, unlike the size of a tensor, may turn out to be one of Reshape's codes, 0 and -1.
bool MayBeCode(Size size) { return KnownSizes::HasUnknowns(size) && size.least() < 0; }

// Has the run work out what such entries of `shape` stand for.
void DecodeInRun(Node& node, Sizes& shape, bool keeps_zeros) {
  const SizesRef from = node.In(0).sizes();
  llvm::SmallVector<std::pair<Size*, Expr>> entries;
  Expr others = node.Number(1, DType::kI64);
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (!MayBeCode(size)) {
      if (size != -1) others = others * size;
      continue;
    }
    Expr entry = ElementAt(node.In(1), dim);
    if (!keeps_zeros && dim < from.size()) entry = Select(Equal(entry, 0), from[dim], entry);
    others = others * Select(Equal(entry, -1), 1, entry);
    entries.emplace_back(&size, entry);
  }
  for (auto [size, entry] : entries)
    *size = node.SizeIn(Select(Equal(entry, -1), graph::Product(from) / Max(others, 1), entry));
}

Values Reshape(Node& node) {
  const Expr input = node.In(0);
  const SizesRef from = input.sizes();
  const Sizes wanted = node.FollowInput(1);
  const bool keeps_zeros = node.Flag("allowzero");
  Sizes shape = wanted;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (!MayBeCode(size)) size = node.sizes().DefineCount(size, node);
    if (size == 0 && !keeps_zeros && dim < from.size()) size = from[dim];
  }
  if (llvm::any_of(shape, MayBeCode)) DecodeInRun(node, shape, keeps_zeros);
  if (auto* rest = llvm::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    const Size count = ElementCount(input), others = graph::Product(shape);
    const std::optional<Size> exact = ExactQuotient(count, others);
    if (others.most() <= 0 || (!exact && count.is_fixed() && others.is_fixed()))
      return node.Invalid("cannot make " + graph::Show(wanted) + " of " + graph::Show(from));
    *rest = exact ? *exact : count / others;
  }
  return {input.Reshaped(shape)};
}

Values Flatten(Node& node) {
  const SizesRef shape = SizesOf(node.Input(0));
  int64_t axis = node.Int("axis", 1);
  if (axis != std::ssize(shape)) axis = node.Axis(axis, std::ssize(shape));
  return {node.Reshape(node.Input(0), {graph::Product(shape.take_front(axis)),
                                       graph::Product(shape.drop_front(axis))})};
}

Values Squeeze(Node& node) {
  const SizesRef from = node.In(0).sizes();
  const Shape axes = node.Axes(node.IntsFrom(1, "axes").value_or(Shape()), std::ssize(from));
  Sizes shape;
  for (auto [dim, size] : llvm::enumerate(from)) {
    const bool stays = axes.empty() ? size.most() != 1 : !llvm::is_contained(axes, dim);
    if (stays) shape.push_back(size);
    if (size.is_fixed()) continue;
    if (!stays) {
      node.ExpectEqual(size, 1, "needs " + size.ToString() + " to be 1");
    } else if (axes.empty()) {
      // A rank cannot depend on the run.
      node.Require(MaxSize(size - 2, -size),
                   "Squeeze without axes would also remove " + size.ToString() +
                       " when that is 1: give the node its axes, or fix that size when compiling");
    }
  }
  return {node.Reshape(node.Input(0), shape)};
}

Values Unsqueeze(Node& node) {
  const std::optional<Shape> given = node.IntsFrom(1, "axes");
  if (!given) return node.Invalid("needs axes");
  Sizes shape(SizesOf(node.Input(0)));
  Shape axes = node.Axes(*given, shape.size() + given->size());
  llvm::sort(axes);
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {node.Reshape(node.Input(0), shape)};
}

Values Transpose(Node& node) {
  const Shape reversed(llvm::reverse(graph::Sequence(0, RankOf(node.Input(0)))));
  return {node.Transpose(node.Input(0), node.Ints("perm", reversed))};
}

// Data decides whether `dim` of the input or the `wanted` size is a 1 that grows.
Expr ExpandInRun(Node& node, Expr input, int64_t dim, Expr wanted) {
  const Size size = input.sizes()[dim];
  const Expr stays = Equal(wanted, 1), grows = Equal(wanted.Like(size), 1);
  node.Assert(stays | grows | Equal(wanted, size),
              "Expand has a shape that does not fit its input");
  if (size.is_fixed()) return input;
  return Take(input, dim,
              expand::Iota(node, DType::kI64, node.SizeIn(Select(stays, size, wanted)), 0));
}

Values Expand(Node& node) {
  Expr input = node.In(0);
  Sizes wanted = node.FollowInput(1);
  const std::string misfit =
      "has a shape that does not fit its input " + graph::Show(input.sizes());
  for (auto [index, size] : llvm::enumerate(wanted)) {
    if (!node.ok()) return {};
    const int64_t dim = input.rank() - std::ssize(wanted) + static_cast<int64_t>(index);
    const Size own = dim < 0 ? 1 : input.sizes()[dim];
    if (own != 1 && KnownSizes::HasUnknowns(size) && size.least() < 0) {
      input = ExpandInRun(node, input, dim, ElementAt(node.In(1), index));
      size = 1;
      continue;
    }
    size = node.sizes().DefineCount(size, node);
    if (own.most() != 1 && size != 1 && size.is_open()) node.ExpectEqual(own, size, misfit);
  }
  return {node.BroadcastTo(input, node.CommonShape(input.sizes(), wanted))};
}

Values Tile(Node& node) {
  const Sizes repeats = node.SizesFrom(1);
  const SizesRef from = SizesOf(node.Input(0));
  if (repeats.size() != from.size()) return node.Invalid("needs one repeat count for each axis");
  Sizes spread, shape;
  Shape dims;
  for (auto [count, size] : llvm::zip(repeats, from)) {
    spread.append({count, size});
    dims.push_back(std::ssize(spread) - 1);
    shape.push_back(count * size);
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
  const Size total = SizesOf(input)[axis], part = CeilDiv(total, count);
  Sizes sizes(count, part);
  sizes.back() = total - part * (count - 1);
  if (node.Input(1)) {
    sizes = node.SizesFrom(1);
  } else if (node.Has("split")) {
    const Shape given = node.Ints("split");
    sizes.assign(given.begin(), given.end());
  }

  Values parts;
  Size start = 0;
  for (const Size size : sizes) {
    parts.push_back(node.SliceDim(input, axis, start, size));
    if (node.ok()) start += size;
  }
  node.ExpectEqual({start, parts.size()}, {total, count},
                   "has sizes that do not match its input and outputs");
  return parts;
}

Values DepthToSpace(Node& node) {
  const int64_t block = node.Int("blocksize");
  if (!node.HasRanks(4) || block < 1 || block > INT16_MAX)
    return node.Invalid("needs a positive blocksize");
  const Expr x = node.In(0);
  const SizesRef shape = x.sizes();
  const Size channels = shape[1] / block / block;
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
  const SizesRef shape = node.In(0).sizes();
  const Size height = shape[2] / block, width = shape[3] / block;
  const Expr blocks = node.In(0).Reshaped({shape[0], shape[1], height, block, width, block});
  const bool channels_inside = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return {Transposed(blocks, channels_inside ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4})
              .Reshaped({shape[0], shape[1] * block * block, height, width})};
}

constexpr Operator kOperators[] = {
    {"Concat", 1, Concat},
    {"Constant", 0, Constant},
    {"ConstantOfShape", 1, ConstantOfShape},
    {"DepthToSpace", 1, DepthToSpace},
    {"Expand", 2, Expand},
    {"EyeLike", 1, EyeLike},
    {"Flatten", 1, Flatten},
    {"Range", 3, Range},
    {"Reshape", 2, Reshape},
    {"Shape", 1, ShapeOfInput},
    {"Size", 1, SizeOfInput},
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
