// Operators that choose elements by their values. Most give a result whose size depends on data.

#include "compiler/frontend/onnx/bounds.h"
#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {
namespace {

// The stable order of the first `count` elements. NaN counts as the largest.
Expr Order(Expr keys, int64_t dim, int64_t count, bool descending = false) {
  return keys.With(keys.builder->Sort(keys.value, dim, count, [&](ValueRange a, ValueRange b) {
    const Expr low = keys.With(descending ? b[0] : a[0]),
               high = keys.With(descending ? a[0] : b[0]);
    return Values{keys.is_float() ? (low < high) | (IsNan(high) & ~IsNan(low)) : low < high};
  }));
}

// result[places[i]] = values[i]. The other elements are `filler`, and place -1 is nowhere.
Expr Placed(Expr values, Expr places, double filler) {
  if (CountOf(values) == 0) return values;
  return values.With(values.builder->Scatter(values.Like(filler).value, values.value, places.value,
                                             0, graph::kNoDim, Overwrite)[0]);
}

// Where a vector of bools is true. Its length fills the rest of `places`.
struct Selection {
  explicit Selection(Expr marks) {
    const int64_t length = CountOf(marks);
    const Expr ones = marks.Reshaped(length).To(DType::kI64);
    numbers = Accumulated<graph::AddOp>(ones, 0) - 1;
    places = Placed(expand::Iota(*marks.builder, DType::kI64, length, 0),
                    Select(Equal(ones, 1), numbers, -1), length);
    count = Sum(ones, 0);
  }

  Expr numbers;  // Of the last true element up to each place.
  Expr places, count;
};

// The index in `shape` of each row-major offset, along a new dimension `dim`.
Expr Unravelled(Expr offsets, ShapeRef shape, int64_t dim) {
  llvm::SmallVector<Expr> parts;
  for (auto [size, stride] : llvm::zip(shape, graph::RowMajorStrides(shape)))
    parts.push_back(offsets / stride % size);
  return parts.empty() ? offsets.Reshaped({1, 1}).Sliced(dim, 0, 0) : Stack(parts, dim);
}

// Places that hold no element sort last, since they already come after all that tie with them.
Values TopK(Node& node) {
  node.Ignore("sorted");  // Without it any order will do.
  const Item input = node.ItemAt(0);
  const bool largest = node.Flag("largest", true), is_float = node.In(0).is_float();
  const Expr x = input.bound ? Filled(node, input,
                                      largest    ? -INFINITY
                                      : is_float ? NAN
                                                 : INFINITY)
                             : node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", -1), x.rank());
  auto [k, bound] = node.Input(1) ? node.ExtentsFrom(1) : Extents{{node.Int("k")}};
  if (!node.ok() || k.size() != 1 || k[0] < 0 || (!bound && k[0] > x.shape()[axis]))
    return node.Invalid("cannot take " + graph::Show(k) + " elements of " + graph::Show(x.shape()));
  const bool is_along = input.bound && input.bound->dim == axis;
  if (input.bound && !is_along && bound) return node.Unsupported("two sizes that depend on data");
  if (bound || is_along) {
    const Expr room =
        is_along ? node.Wrap(input.bound->size) : node.Number(x.shape()[axis], DType::kI64);
    node.Assert(bound ? room >= node.Wrap(bound->size) : room >= k[0],
                "there are too few elements");
  }
  if (bound) bound->dim = axis;
  if (input.bound && !is_along) bound = input.bound;
  const Expr order = Order(x, axis, std::min(k[0], x.shape()[axis]), largest);
  return node.Give({{TakeAlong(x, axis, order), bound}, {order.To(DType::kI64), bound}});
}

Values NonZero(Node& node) {
  const Selection selection(node.In(0).To(DType::kBool));
  return node.Give(
      {{Unravelled(selection.places, node.In(0).shape(), 0), Bound{1, selection.count}}});
}

// Without an axis, the input counts as flat.
std::pair<Expr, int64_t> InputAndAxis(Node& node) {
  const Expr x = node.In(0);
  if (!node.Has("axis")) return {x.Reshaped(CountOf(x)), 0};
  return {x, node.Axis(node.Int("axis"), x.rank())};
}

Values Compress(Node& node) {
  const auto [x, axis] = InputAndAxis(node);
  if (!node.HasRanks({-1, 1})) return {};
  const Selection selection(
      node.In(1).Sliced(0, 0, std::min(CountOf(node.Input(1)), x.shape()[axis])));
  return node.Give({{Take(x, axis, selection.places), Bound{axis, selection.count}}});
}

Values Unique(Node& node) {
  const auto [x, axis] = InputAndAxis(node);
  if (!node.ok()) return {};
  const int64_t count = x.shape()[axis], width = graph::Product(Replaced(x.shape(), axis, {}));
  const Expr rows = Moved(x, axis, 0).Reshaped({count, width});
  const Expr places = expand::Iota(node, DType::kI64, count, 0);
  // Stable sorts by each column, from the last to the first, give the lexicographic order.
  auto sort_by = [&](Expr step, ValueRange order) {
    const Expr keys = Take(Row(rows, 1, width - 1 - step), 0, order[0]);
    return Values{Take(x.With(order[0]), 0, Order(keys, 0, count))};
  };
  const Expr order = x.With(Repeat(node.Number(width, DType::kI64), places.value, sort_by)[0]);
  const Expr sorted = Take(rows, 0, order);
  const Selection groups(Equal(places, 0) |
                         Reduced<graph::OrOp>(NotEqual(sorted, Take(sorted, 0, places - 1)), 1));
  Expr firsts = Select(places < groups.count, Take(order, 0, groups.places), count);
  Expr sizes = Take(Resized(groups.places, 0, count + 1, count), 0, places + 1) - groups.places;
  Expr numbers = Placed(groups.numbers, order, 0);
  if (!node.Flag("sorted", true)) {
    const Expr by_first = Order(firsts, 0, count);
    firsts = Take(firsts, 0, by_first);
    sizes = Take(sizes, 0, by_first);
    numbers = Take(Placed(places, by_first, 0), 0, numbers);
  }
  const Bound bound{0, groups.count};
  return node.Give({{Take(x, axis, firsts), Bound{axis, groups.count}},
                    {firsts, bound},
                    numbers.value,
                    {sizes, bound}});
}

// The ends of each box along one of the image's two axes, as [batch, class, box].
std::pair<Expr, Expr> EndsOf(Node& node, int64_t side) {
  auto column = [&](int64_t index) {
    return Unreduce(Row(node.In(0), 2, index), node.Input(1), 1);
  };
  const Expr a = column(side), b = column(side + 2);
  if (node.Flag("center_point_box")) return {a - b / 2, a + b / 2};
  return {Min(a, b), Max(a, b)};
}

// Each round takes the best box that is left of every class, and removes those that overlap it.
Values NonMaxSuppression(Node& node) {
  if (!node.HasRanks({3, 3})) return {};
  const Expr scores = node.In(1);
  const std::pair<Expr, Expr> sides[] = {EndsOf(node, 0), EndsOf(node, 1)};
  const Expr wanted = node.Scalar(2, node.Element(DType::kI64)),
             limit = node.Scalar(3, ElementOf(scores));
  const int64_t boxes = scores.shape()[2];
  const int64_t most =
      node.IsConstant(wanted) ? std::clamp<int64_t>(node.KnownInteger(2), 0, boxes) : boxes;
  const Shape shape = Replaced(scores.shape(), 2, most);
  const Expr candidates =
      node.Input(4) ? scores > node.Scalar(4, ElementOf(scores)) : Equal(scores, scores);
  if (graph::Product(shape) == 0) return {node.Number(0, DType::kI64, {0, 3})};
  auto goes_on = [&](ValueRange state) {
    return Values{(node.Wrap(state[0]) < Min(wanted, most)) &
                  Reduced<graph::OrOp>(node.Wrap(state[1]), {0, 1, 2})};
  };
  auto round = [&](ValueRange state) {
    const Expr step = node.Wrap(state[0]), left = node.Wrap(state[1]);
    const Expr best = IndexOf(left & IsLargest(Select(left, scores, -INFINITY), 2), 2);
    const Expr chosen = Unreduce(best, scores, 2);
    Expr shared = scores.Like(1), area = shared, chosen_area = shared;
    for (const auto& [low, high] : sides) {
      const Expr chosen_low = TakeAlong(low, 2, chosen), chosen_high = TakeAlong(high, 2, chosen);
      shared = shared * Max(Min(high, chosen_high) - Max(low, chosen_low), 0);
      area = area * (high - low);
      chosen_area = chosen_area * (chosen_high - chosen_low);
    }
    const Expr overlaps = (shared > 0) & (shared / (area + chosen_area - shared) > limit);
    const Expr is_chosen = Equal(chosen, expand::Iota(node, DType::kI64, scores.shape(), 2));
    return Values{step + 1, left & ~overlaps & ~is_chosen,
                  WithRow(node.Wrap(state[2]), 2, step, best)};
  };
  const Values start = {node.Number(0, DType::kI64), candidates,
                        node.Number(boxes, DType::kI64, shape)};
  const Expr picks =
      node.Wrap(node.While(start, goes_on, round)[2]).Reshaped(graph::Product(shape));
  const Selection selection(picks < boxes);
  const Expr offsets = selection.places / most * boxes + Take(picks, 0, selection.places);
  return node.Give({{Unravelled(offsets, scores.shape(), 1), Bound{0, selection.count}}});
}

constexpr Operator kOperators[] = {
    {"Compress", 2, Compress}, {"NonMaxSuppression", 2, NonMaxSuppression},
    {"NonZero", 1, NonZero},   {"TopK", 1, TopK, Operator::kBounded},
    {"Unique", 1, Unique},
};

}  // namespace

Operators SelectionOperators() { return kOperators; }

}  // namespace modelc::onnx
