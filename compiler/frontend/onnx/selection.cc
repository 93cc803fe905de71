// Operators that choose elements by their values. Most give a result whose size depends on data.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/counts.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// The stable order of the first `count` elements. NaN counts as the largest.
Expr Order(Expr keys, int64_t dim, Size count, bool descending = false) {
  return keys.With(keys.builder->Sort(keys.value, dim, count, [&](ValueRange a, ValueRange b) {
    const Expr low = keys.With(descending ? b[0] : a[0]),
               high = keys.With(descending ? a[0] : b[0]);
    return Values{keys.is_float() ? (low < high) | (IsNan(high) & ~IsNan(low)) : low < high};
  }));
}

// `target`, with target[places[i]] = values[i]. Place -1 is nowhere.
Expr Placed(Expr target, Expr values, Expr places) {
  if (ElementCount(values) == 0) return target;
  return values.With(values.builder->Scatter(target.value, values.value, places.value, 0,
                                             graph::kNoDim, Overwrite)[0]);
}

// Where bools are true, in row-major order.
struct Selection {
  Selection(Node& node, Expr marks, const std::string& name) {
    const Size length = ElementCount(marks);
    const Expr ones = marks.Reshaped(length).To(DType::kI64);
    count = Counted(node, Sum(ones, 0), length, name);
    numbers = Accumulated<graph::AddOp>(ones, 0) - 1;
    limits =
        Placed(node.Number(0, DType::kI64, count + 1).Like(length),
               expand::Iota(node, DType::kI64, length, 0), Select(Equal(ones, 1), numbers, -1));
    places = limits.Sliced(0, 0, count);
  }

  Size count;
  Expr numbers;  // Of the last true element up to each place.
  Expr places;
  Expr limits;  // The places, and then the number of bools.
};

// The index in `sizes` of each row-major offset, along a new first dimension.
Expr Unravelled(Expr offsets, SizesRef sizes) {
  if (sizes.empty()) return offsets.Reshaped(Join(Size(1), offsets.sizes())).Sliced(0, 0, 0);
  llvm::SmallVector<Expr> parts(sizes.size());
  for (size_t part = sizes.size() - 1; part > 0; --part) {
    parts[part] = offsets % sizes[part];
    offsets = offsets / sizes[part];
  }
  parts[0] = offsets;
  return Stack(parts, 0);
}

Values TopK(Node& node) {
  node.Ignore("sorted");  // Without it any order will do.
  const Expr x = node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", -1), x.rank());
  const bool largest = node.Flag("largest", true);
  const Sizes wanted = node.Input(1) ? node.SizesFrom(1) : Sizes{node.Int("k")};
  if (!node.ok() || wanted.size() != 1 || wanted[0].most() < 0 ||
      SurelyLess(x.sizes()[axis], wanted[0])) {
    return node.Invalid("cannot take " + graph::Show(wanted) + " elements of " +
                        graph::Show(x.sizes()));
  }
  const Size k = wanted[0], length = x.sizes()[axis];
  node.Require(length - k, "there are too few elements");
  // The minimum is k, but has the input's bound.
  const Expr order = Order(x, axis, k.most() > length.most() ? MinSize(k, length) : k, largest);
  return {TakeAlong(x, axis, order), order.To(DType::kI64)};
}

// Exporters repeat it for each tensor that one mask indexes, and the results must have one size.
Values NonZero(Node& node) {
  const Expr x = node.In(0);
  Value& places = node.surroundings().NonZeroOf(x);
  if (!places)
    places = Unravelled(Selection(node, x.To(DType::kBool), "nonzero").places, x.sizes());
  return {places};
}

// Without an axis, the input counts as flat.
std::pair<Expr, int64_t> InputAndAxis(Node& node) {
  const Expr x = node.In(0);
  if (!node.Has("axis")) return {x.Reshaped(ElementCount(x)), 0};
  return {x, node.Axis(node.Int("axis"), x.rank())};
}

Values Compress(Node& node) {
  const auto [x, axis] = InputAndAxis(node);
  if (!node.HasRanks({-1, 1})) return {};
  const Size length = MinSize(ElementCount(node.Input(1)), x.sizes()[axis]);
  return {Take(x, axis, Selection(node, node.In(1).Sliced(0, 0, length), "kept").places)};
}

Values Unique(Node& node) {
  const auto [x, axis] = InputAndAxis(node);
  if (!node.ok()) return {};
  const Size count = x.sizes()[axis], width = graph::Product(Replaced(x.sizes(), axis, Sizes()));
  const Expr rows = Moved(x, axis, 0).Reshaped({count, width});
  const Expr places = expand::Iota(node, DType::kI64, count, 0);
  // Stable sorts by each column, from the last to the first, give the lexicographic order.
  auto sort_by = [&](Expr step, ValueRange order) {
    const Expr keys = Take(Row(rows, 1, step.Like(width - 1) - step), 0, order[0]);
    return Values{Take(x.With(order[0]), 0, Order(keys, 0, count))};
  };
  const Expr order = x.With(Repeat(node.Wrap(node.SizeValue(width)), places.value, sort_by)[0]);
  const Expr sorted = Take(rows, 0, order);
  const Expr differs = Reduced<graph::OrOp>(NotEqual(sorted, Take(sorted, 0, places - 1)), 1);
  const Selection groups(node, Equal(places, 0) | differs, "unique");
  Expr firsts = Take(order, 0, groups.places);
  Expr sizes = groups.limits.Sliced(0, 1, groups.count) - groups.places;
  Expr numbers = Placed(places.Like(0), groups.numbers, order);
  if (!node.Flag("sorted", true)) {
    const Expr by_first = Order(firsts, 0, groups.count);
    const Expr ranks = expand::Iota(node, DType::kI64, groups.count, 0);
    firsts = Take(firsts, 0, by_first);
    sizes = Take(sizes, 0, by_first);
    numbers = Take(Placed(ranks.Like(0), ranks, by_first), 0, numbers);
  }
  return {Take(x, axis, firsts), firsts, numbers, sizes};
}

// The boxes of each class whose scores pass the threshold, from the best down. All of these are
// [batch, class, candidate], and a class with fewer candidates than another has some that do not
// pass.
struct Candidates {
  explicit Candidates(Node& node) {
    const Expr scores = node.In(1);
    const Expr marks =
        node.Input(4) ? scores > node.Scalar(4, ElementOf(scores)) : Equal(scores, scores);
    count = scores.sizes()[2];
    if (node.Input(4)) {
      const Expr most = Reduced<graph::MaxOp>(Sum(marks.To(DType::kI64), 2), {0, 1});
      count = Counted(node, Max(most, 0), count, "candidates");
    }
    boxes = Order(Select(marks, scores, -INFINITY), 2, count, /*descending=*/true);
    passes = TakeAlong(marks, 2, boxes);
    for (auto [side, ends] : llvm::enumerate(sides)) {
      auto column = [&](int64_t index) {
        return TakeAlong(Unreduce(Row(node.In(0), 2, index), scores, 1), 2, boxes);
      };
      const Expr a = column(side), b = column(side + 2);
      ends = node.Flag("center_point_box") ? std::pair(a - b / 2, a + b / 2)
                                           : std::pair(Min(a, b), Max(a, b));
    }
  }

  // Whether each overlaps the `chosen` one of its class by more than `limit`.
  Expr Overlaps(Expr chosen, Expr limit) const {
    auto of_chosen = [&](Expr values) {
      const Expr index = KeepDims(chosen, values, 2);
      return Unreduce(TakeAlong(values, 2, index).Reshaped(chosen.sizes()), values, 2);
    };
    Expr shared = sides[0].first.Like(1), area = shared, chosen_area = shared;
    for (const auto& [low, high] : sides) {
      const Expr chosen_low = of_chosen(low), chosen_high = of_chosen(high);
      shared = shared * Max(Min(high, chosen_high) - Max(low, chosen_low), 0);
      area = area * (high - low);
      chosen_area = chosen_area * (chosen_high - chosen_low);
    }
    return (shared > 0) & (shared / (area + chosen_area - shared) > limit);
  }

  Size count;
  Expr boxes, passes;
  std::array<std::pair<Expr, Expr>, 2> sides;  // The ends along each of the image's axes.
};

// Each round takes the first candidate that is left of every class, and removes those that overlap
// it. So memory follows the number of candidates, and time that number times the picks.
Values NonMaxSuppression(Node& node) {
  if (!node.HasRanks({3, 3})) return {};
  const SizesRef sizes = node.In(1).sizes();
  const Candidates candidates(node);
  const Size count = candidates.count;
  const Expr wanted = node.Scalar(2, node.Element(DType::kI64)),
             limit = node.Scalar(3, ElementOf(node.Input(1)));
  const Size most = node.IsConstant(wanted)
                        ? MinSize(std::clamp<int64_t>(node.KnownInteger(2), 0, count.most()), count)
                        : count;
  const Sizes shape = Replaced(sizes, 2, most);
  if (!node.ok() || graph::Product(shape) == 0) return {node.Number(0, DType::kI64, {0, 3})};
  // The state is the round, the first candidates that are left, all that are left, and the picks.
  auto goes_on = [&](ValueRange state) {
    return Values{(node.Wrap(state[0]) < Min(wanted, most)) &
                  Reduced<graph::OrOp>(node.Wrap(state[1]) < count, {0, 1})};
  };
  auto round = [&](ValueRange state) {
    const Expr step = node.Wrap(state[0]), chosen = node.Wrap(state[1]);
    const Expr places = expand::Iota(node, DType::kI64, candidates.boxes.sizes(), 2);
    const Expr left = node.Wrap(state[2]) & (places > Unreduce(chosen, places, 2)) &
                      ~candidates.Overlaps(chosen, limit);
    return Values{step + 1, IndexOf(left, 2), left, WithRow(node.Wrap(state[3]), 2, step, chosen)};
  };
  const Values start = {node.Number(0, DType::kI64), IndexOf(candidates.passes, 2),
                        candidates.passes, node.Number(limits::kElements, DType::kI64, shape)};
  const Expr picks = node.Wrap(node.While(start, goes_on, round)[3]);
  const Expr boxes = TakeAlong(candidates.boxes, 2, picks).Reshaped(graph::Product(shape));
  const Selection selection(node, picks < count, "boxes");
  const Expr classes = selection.places / most;
  return {expand::Stack(
      {classes / sizes[1], classes % sizes[1], Take(boxes, 0, selection.places).To(DType::kI64)},
      1)};
}

constexpr Operator kOperators[] = {
    {"Compress", 2, Compress}, {"NonMaxSuppression", 2, NonMaxSuppression},
    {"NonZero", 1, NonZero},   {"TopK", 1, TopK},
    {"Unique", 1, Unique},
};

}  // namespace

Operators SelectionOperators() { return kOperators; }

}  // namespace modelc::onnx
