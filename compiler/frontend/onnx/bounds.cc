#include "compiler/frontend/onnx/bounds.h"

#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {
namespace {

using graph::Product;

Items Refuse(Node& node) { return node.Results(node.Unsupported("a size that depends on data")); }

Items Plainly(Node& node, const Operator& op, ValueRange inputs) {
  return node.Results(node.With(ItemsOf(inputs), {}, op.expand));
}

// Zero is a valid index, and an index of no element is never checked.
Values Zeroed(Node& node) {
  Values inputs;
  for (const Item& item : node.AllItems())
    inputs.push_back(item.bound ? Filled(node, item, 0) : item.tensor);
  return inputs;
}

Items WithBound(Items results, std::optional<Bound> bound) {
  for (Item& result : results) result.bound = bound;
  return results;
}

// The size that the bounded inputs share.
Value CommonSize(Node& node) {
  Value size;
  for (const Item& item : node.items()) {
    if (!item.bound) continue;
    if (size) AssertSameSize(node, size, item.bound->size);
    size = item.bound->size;
  }
  return size;
}

bool OnlyFirstIsBounded(Node& node) {
  return llvm::none_of(llvm::drop_begin(node.items()), [](const Item& item) { return item.bound; });
}

// Each rule below serves operators that treat the places along the bounded dimension alike.

Items Broadcasting(Node& node, const Operator& op) {
  const Item& lead = *llvm::find_if(node.items(), [](const Item& item) { return item.bound; });
  const int64_t from_end = RankOf(lead.tensor) - lead.bound->dim;
  for (const Item& item : node.items()) {
    const int64_t dim = item.tensor ? RankOf(item.tensor) - from_end : -1;
    const int64_t size = dim < 0 ? 1 : ShapeOf(item.tensor)[dim];
    if (item.bound ? item.bound->dim != dim || size != ShapeOf(lead.tensor)[lead.bound->dim]
                   : size != 1) {
      return Refuse(node);
    }
  }
  const Value size = CommonSize(node);
  const Items results = node.Results(op.expand(node));
  return node.ok() ? WithBound(results, Bound{RankOf(results[0].tensor) - from_end, size})
                   : Items();
}

Items Transposing(Node& node, const Operator& op) {
  const auto [dim, size] = *node.ItemAt(0).bound;
  const Shape order = node.Ints("perm", Shape(llvm::reverse(Sequence(0, RankOf(node.Input(0))))));
  return WithBound(node.Results(op.expand(node)),
                   Bound{llvm::find(order, dim) - order.begin(), size});
}

template <bool kAdds>
Items Squeezing(Node& node, const Operator& op) {
  if (!OnlyFirstIsBounded(node)) return Refuse(node);
  const auto [dim, size] = *node.ItemAt(0).bound;
  const std::optional<Shape> given = node.IntsFrom(1, "axes");
  if (!given || given->empty()) return Refuse(node);
  const int64_t rank = RankOf(node.Input(0)) + (kAdds ? given->size() : 0);
  const Shape kept = graph::OtherDims(rank, node.Axes(*given, rank));
  if (!kAdds && !llvm::is_contained(kept, dim)) return Refuse(node);
  return WithBound(node.Results(op.expand(node)),
                   Bound{kAdds ? kept[dim] : llvm::find(kept, dim) - kept.begin(), size});
}

// For operators that keep the rank, and work along one axis.
template <int64_t kDefaultAxis>
Items AlongAnotherAxis(Node& node, const Operator& op) {
  if (!OnlyFirstIsBounded(node)) return Refuse(node);
  const Bound bound = *node.ItemAt(0).bound;
  const int64_t rank = RankOf(node.Input(0)),
                axis = node.Axis(node.Int("axis", kDefaultAxis), rank);
  // Some of them span every axis from that one on.
  const bool is_old_softmax = op.name.ends_with("Softmax") && node.opset() < 13;
  if (bound.dim == axis || (op.name != "Split" && bound.dim > axis) ||
      (is_old_softmax && bound.dim > 0)) {
    return Refuse(node);
  }
  return WithBound(node.Results(op.expand(node)), bound);
}

Items Reducing(Node& node, const Operator& op) {
  if (!OnlyFirstIsBounded(node)) return Refuse(node);
  const Item input = node.ItemAt(0);
  const int64_t rank = RankOf(input.tensor);
  Shape dims = node.Axes(op.name.starts_with("Arg") ? Shape{node.Int("axis", 0)}
                                                    : node.IntsFrom(1, "axes").value_or(Shape()),
                         rank);
  if (dims.empty() && !node.Flag("noop_with_empty_axes")) dims = Sequence(0, rank);
  if (!llvm::is_contained(dims, input.bound->dim)) {
    const Shape kept = graph::OtherDims(rank, node.Flag("keepdims", true) ? Shape() : dims);
    return WithBound(node.Results(op.expand(node)),
                     Bound{llvm::find(kept, input.bound->dim) - kept.begin(), input.bound->size});
  }
  if (op.name == "ReduceMean") {
    const Expr sum = Apply(node, "ReduceSum", {Filled(node, input, 0).Widened(), node.Input(1)});
    llvm::erase(dims, input.bound->dim);
    const Expr count =
        node.Wrap(input.bound->size) * Product(graph::Pick(ShapeOf(input.tensor), dims));
    return {Item(As(sum / As(count, sum), input.tensor))};
  }
  const bool wants_most = op.name.ends_with("Max") || op.name == "ReduceLogSumExp";
  const double neutral = wants_most                 ? -INFINITY
                         : op.name.ends_with("Min") ? INFINITY
                                                    : op.name == "ReduceProd";
  if (node.Flag("select_last_index")) return Refuse(node);
  return Plainly(node, op, {Filled(node, input, neutral), node.Input(1)});
}

Items Multiplying(Node& node, const Operator& op) {
  if (!OnlyFirstIsBounded(node) || node.Flag("transA")) return Refuse(node);
  const Bound bound = *node.ItemAt(0).bound;
  const Value addend = op.name == "Gemm" ? node.Input(2) : nullptr;
  const int64_t rank = RankOf(node.Input(0)),
                addend_dim = addend ? bound.dim + RankOf(addend) - rank : -1;
  if (bound.dim == rank - 1 || RankOf(node.Input(1)) > 2 ||
      (addend_dim >= 0 && ShapeOf(addend)[addend_dim] != 1)) {
    return Refuse(node);
  }
  return WithBound(node.Results(op.expand(node)), bound);
}

// Input 1 as plain indices. Those that are `along` the bound of input 0 count from its real end.
Value IndicesInto(Node& node, std::optional<Expr> along = std::nullopt) {
  const Item indices = node.ItemAt(1);
  const Expr index = (indices.bound ? Filled(node, indices, 0) : node.In(1)).To(DType::kI64);
  if (!along) return index;
  const Expr size = node.Wrap(node.ItemAt(0).bound->size);
  const Expr counts = indices.bound ? *along & IsPresent(node, indices) : *along;
  node.Assert(((index >= -size) & (index < size)) | ~counts, "an index is out of range");
  return Select(*along & (index < 0), index + size, index);
}

Items Gathering(Node& node, const Operator& op) {
  const std::optional<Bound> data = node.ItemAt(0).bound;
  std::optional<Bound> bound = node.ItemAt(1).bound;
  const int64_t axis = node.Axis(node.Int("axis", 0), RankOf(node.Input(0)));
  const bool by_element = op.name == "GatherElements";
  std::optional<Expr> along;
  if (bound && !by_element) bound->dim += axis;
  if (data && data->dim == axis) {
    along = node.Number(1, DType::kBool);
  } else if (data && by_element) {
    if (!bound || bound->dim != data->dim) return Refuse(node);
    CommonSize(node);
  } else if (data) {
    if (bound) return Refuse(node);
    bound = {data->dim + (data->dim > axis ? RankOf(node.Input(1)) - 1 : 0), data->size};
  }
  return WithBound(Plainly(node, op, {node.Input(0), IndicesInto(node, along)}), bound);
}

Items GatheringSlices(Node& node, const Operator& op) {
  const std::optional<Bound> data = node.ItemAt(0).bound, bound = node.ItemAt(1).bound;
  const ShapeRef shape = ShapeOf(node.Input(1));
  const int64_t last = std::ssize(shape) - 1;
  if (last < 0 || node.Flag("batch_dims") || (bound && bound->dim == last) ||
      (data && data->dim >= shape[last]))
    return Refuse(node);
  std::optional<Expr> along;
  if (data) along = Equal(expand::Iota(node, DType::kI64, shape, last), data->dim);
  return WithBound(Plainly(node, op, {node.Input(0), IndicesInto(node, along)}), bound);
}

Items ByRegion(Node& node, const Operator& op) {
  const std::optional<Bound> regions = node.ItemAt(1).bound;
  if (node.ItemAt(0).bound || !regions || regions->dim != 0) return Refuse(node);
  CommonSize(node);
  return WithBound(Plainly(node, op, Zeroed(node)), regions);
}

Items Joining(Node& node, const Operator& op) {
  const Values inputs = node.AllInputs();
  const int64_t axis = node.Axis(node.Int("axis"), RankOf(inputs[0]));
  const std::optional<Bound> first = node.ItemAt(0).bound;
  if (first && first->dim != axis) {
    auto is_alike = [&](const Item& item) { return item.bound && item.bound->dim == first->dim; };
    if (!llvm::all_of(node.items(), is_alike)) return Refuse(node);
    const Value size = CommonSize(node);
    return WithBound(node.Results(op.expand(node)), Bound{first->dim, size});
  }
  Expr joined = node.Wrap(node.Concat(inputs, axis)), size = node.Number(0, DType::kI64);
  for (const Item& item : node.items()) {
    if (!node.ok() || (item.bound && item.bound->dim != axis)) return Refuse(node);
    Values starts(joined.rank());
    starts[axis] = size;
    joined = node.Wrap(node.DynamicUpdate(joined, item.tensor, starts));
    size = item.bound ? size + node.Wrap(item.bound->size) : size + ShapeOf(item.tensor)[axis];
  }
  return {Item(joined, Bound{axis, size})};
}

Items Flattening(Node& node, const Operator& op) {
  const Item input = node.ItemAt(0);
  const Items results = node.Results(op.expand(node));
  if (!node.ok()) return {};
  const ShapeRef from = ShapeOf(input.tensor), to = ShapeOf(results[0].tensor);
  const int64_t axis = node.Int("axis", 1);
  const int64_t dim = input.bound->dim >= (axis < 0 ? axis + std::ssize(from) : axis) ? 1 : 0;
  const Bound bound{dim, node.Wrap(input.bound->size) * (to[dim] / from[input.bound->dim])};
  return {Item(Rearranged(node, input, to, bound), bound)};
}

// A place that holds no element is not selected.
Items Selecting(Node& node, const Operator& op) {
  if (op.name == "Compress" && node.ItemAt(0).bound && !node.Has("axis") &&
      RankOf(node.Input(0)) > 1) {
    return Refuse(node);
  }
  const std::optional<Bound> data = node.ItemAt(0).bound;
  if (op.name == "Compress" && data &&
      (!node.ItemAt(1).bound ||
       data->dim != node.Axis(node.Int("axis", 0), RankOf(node.Input(0))))) {
    return Refuse(node);
  }
  Values inputs = Zeroed(node);
  if (op.name == "Compress" && data && RankOf(inputs[1]) == 1)
    inputs[1] = Filled(node, Item(inputs[1], Bound{0, data->size}), 0);
  return Plainly(node, op, inputs);
}

// Boxes with the lowest score come last, and the threshold removes them.
Items Suppressing(Node& node, const Operator& op) {
  const Item boxes = node.ItemAt(0), scores = node.ItemAt(1);
  if (!scores.bound || scores.bound->dim != 2 || (boxes.bound && boxes.bound->dim != 1)) {
    return Refuse(node);
  }
  Values inputs = Zeroed(node);
  inputs.resize(std::max<size_t>(inputs.size(), 5));
  inputs[1] = Filled(node, scores, -INFINITY);
  inputs[4] = node.Scalar(4, ElementOf(scores.tensor), -INFINITY);
  return Plainly(node, op, inputs);
}

struct Rule {
  std::string_view name;
  Items (*expand)(Node&, const Operator&);
};

constexpr Rule kRules[] = {
    {"ArgMax", Reducing},
    {"ArgMin", Reducing},
    {"Compress", Selecting},
    {"Concat", Joining},
    {"Flatten", Flattening},
    {"Gather", Gathering},
    {"GatherElements", Gathering},
    {"GatherND", GatheringSlices},
    {"Gemm", Multiplying},
    {"LayerNormalization", AlongAnotherAxis<-1>},
    {"LogSoftmax", AlongAnotherAxis<-1>},
    {"MatMul", Multiplying},
    {"NonMaxSuppression", Suppressing},
    {"NonZero", Selecting},
    {"RoiAlign", ByRegion},
    {"Softmax", AlongAnotherAxis<-1>},
    {"Split", AlongAnotherAxis<0>},
    {"Squeeze", Squeezing<false>},
    {"Transpose", Transposing},
    {"Unsqueeze", Squeezing<true>},
};

}  // namespace

Items ExpandBounded(Node& node, const Operator& op) {
  auto is_in = [&](Operators family) {
    return llvm::is_contained(llvm::make_pointer_range(family), &op);
  };
  if (is_in(ElementwiseOperators()) || is_in(ActivationOperators())) return Broadcasting(node, op);
  if (op.name.starts_with("Reduce")) return Reducing(node, op);
  const Rule* rule = std::ranges::find(kRules, op.name, &Rule::name);
  return rule == std::end(kRules) ? Refuse(node) : rule->expand(node, op);
}

void Settle(Node& node, Item& result) {
  if (!result.bound || !node.ok()) return;
  const auto [dim, size] = *result.bound;
  const int64_t most = ShapeOf(result.tensor)[dim];
  if (most == 0) {
    result = result.tensor;
  } else if (node.IsConstant(size)) {
    result = node.SliceDim(result.tensor, dim, 0, node.Known(size).IntegerAt(0));
  } else {
    node.known().AddSize(size, most);
  }
}

void AssertSameSize(Node& node, Value first, Value second) {
  if (first == second) return;
  node.Assert(Equal(node.Wrap(first), node.Wrap(second)),
              "the sizes of its inputs depend on data, and differ");
}

Expr IsPresent(graph::Builder& builder, const Item& item) {
  const Expr places = expand::Iota(builder, DType::kI64, ShapeOf(item.tensor), item.bound->dim);
  return places < places.With(item.bound->size);
}

Expr Filled(graph::Builder& builder, const Item& item, double filler) {
  return Select(IsPresent(builder, item), Expr{&builder, item.tensor}, filler);
}

Expr RealCount(graph::Builder& builder, const Item& item) {
  const Expr size{&builder, item.bound->size};
  const int64_t others = Product(Replaced(ShapeOf(item.tensor), item.bound->dim, {}));
  return others == 1 ? size : size * others;
}

Value RealShape(graph::Builder& builder, const Item& item) {
  const Expr size{&builder, item.bound->size};
  auto sizes = llvm::map_to_vector(ShapeOf(item.tensor), [&](int64_t n) { return size.Like(n); });
  sizes[item.bound->dim] = size;
  return Stack(sizes, 0);
}

Value Rearranged(graph::Builder& builder, const Item& item, ShapeRef shape, const Bound& bound) {
  const ShapeRef from = ShapeOf(item.tensor);
  const int64_t dim = item.bound->dim;
  const int64_t outer = Product(shape.take_front(bound.dim)),
                run = Product(shape.drop_front(bound.dim));
  const int64_t old_run = Product(from.drop_front(dim));
  if (outer == Product(from.take_front(dim)) && run == old_run)
    return builder.Reshape(item.tensor, shape);
  // Both sides are runs of elements, each followed by a gap.
  const Expr data{&builder, item.tensor};
  const Expr length = data.With(bound.size) * Product(shape.drop_front(bound.dim + 1));
  const Expr old_length = data.With(item.bound->size) * Product(from.drop_front(dim + 1));
  auto iota = [&](int64_t along) {
    return expand::Iota(builder, DType::kI64, {outer, run}, along);
  };
  const Expr number = iota(0) * length + iota(1);
  return Take(data.Reshaped(CountOf(data)), 0, number / old_length * old_run + number % old_length)
      .Reshaped(shape);
}

Value Packed(graph::Builder& builder, const Item& item) {
  const Value flat = Rearranged(builder, item, CountOf(item.tensor), {0, RealCount(builder, item)});
  return builder.Reshape(flat, ShapeOf(item.tensor));
}

}  // namespace modelc::onnx
