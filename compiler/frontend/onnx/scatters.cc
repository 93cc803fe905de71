// Operators that write updates into a copy of their input.

#include "compiler/frontend/onnx/bounds.h"
#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {
namespace {

using graph::kNoDim;

// Counts the old element too. Integers round down.
Expr ScatteredMean(Node& node, Expr updates, ValueRange starts, ShapeRef indexed, ShapeRef window) {
  const Expr data = node.In(0);
  auto sums_of = [&](Expr old, Expr fresh) {
    auto add = [&](ValueRange a, ValueRange b) { return Values{node.Add(a[0], b[0])}; };
    return old.With(node.Scatter(old.value, fresh.value, starts, indexed, window, add)[0]);
  };
  const DType wide = data.is_float()               ? data.Widened().dtype()
                     : data.dtype() == DType::kU64 ? DType::kU64
                                                   : DType::kI64;
  const Expr counts = sums_of(node.Number(1, DType::kI64, data.shape()),
                              node.Number(1, DType::kI64, updates.shape()))
                          .To(wide);
  // The terms are divided first, since their sum may overflow where their mean does not.
  const Expr own_counts = counts.With(node.Gather(counts, starts, indexed, window));
  const Expr old = data.To(wide), fresh = updates.To(wide);
  const Expr quotients = sums_of(old / counts, fresh / own_counts);
  if (data.is_float()) return As(quotients, data);
  const Expr rests = sums_of(old % counts, fresh % own_counts);
  return As(quotients + rests / counts - (rests % counts < 0).To(wide), data);
}

Values ScatterAt(Node& node, Value updates, ValueRange starts, ShapeRef indexed, ShapeRef window) {
  const std::string how = node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (CountOf(node.Input(0)) == 0) return {node.Input(0)};
  const bool is_bool = ElementOf(updates).isInteger(1);
  if (how == "mean") {
    if (is_bool) return node.Invalid("cannot take a mean of bools");
    return {ScatteredMean(node, node.Wrap(updates), starts, indexed, window)};
  }
  return node.Scatter(
      node.Input(0), updates, starts, indexed, window, [&](ValueRange a, ValueRange b) {
        const Expr old = node.Wrap(a[0]), fresh = node.Wrap(b[0]);
        if (how == "max" || (is_bool && how == "add")) return Values{Max(old, fresh)};
        if (how == "min" || (is_bool && how == "mul")) return Values{Min(old, fresh)};
        return Values{how == "add" ? old + fresh : how == "mul" ? old * fresh : fresh};
      });
}

Values ScatterElements(Node& node) {
  const Expr data = node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", 0), data.rank());
  if (!node.HasRanks({-1, data.rank(), data.rank()})) return {};
  const Value indices = CheckedIndices(node, node.Input(1), data.shape()[axis]);
  return ScatterAt(node, node.Input(2), indices, axis,
                   Replaced(Sequence(0, data.rank()), axis, kNoDim));
}

// Exporters write `x[mask] = y` with this, after NonZero, so the indices may have a bound.
Values ScatterNd(Node& node) {
  const Item indices = node.ItemAt(1), updates = node.ItemAt(2);
  const int64_t dim = indices.bound ? indices.bound->dim : kNoDim;
  if (node.ItemAt(0).bound || (updates.bound && updates.bound->dim != dim) ||
      (indices.bound && dim + 1 == RankOf(indices.tensor))) {
    return node.Unsupported("a size that depends on data");
  }
  const ShapeRef tuples = ShapeOf(indices.tensor);
  if (!indices.bound && !tuples.empty() && tuples.back() == 0) {
    // An empty index stands for the whole tensor, which is row 0 of a tensor with one row.
    const Expr data = node.In(0), rows = data.Reshaped(Join(1, data.shape()));
    const Shape outer(tuples.drop_back());
    const Expr zeros = node.Number(0, DType::kI64, Join(outer, 1));
    return {Apply(node, "ScatterND", {rows, zeros, updates.tensor}).Reshaped(data.shape())};
  }
  std::optional<Subscripts> at = SubscriptsOf(
      node, node.Input(0), indices.bound ? Filled(node, indices, 0) : indices.tensor, 0);
  if (!at) return {};
  Expr values = node.In(2);
  if (indices.bound) {
    if (!node.HasRanks({-1, -1, std::ssize(at->shape)})) return {};
    const Expr size = node.Wrap(indices.bound->size);
    node.Assert(Equal(size, updates.bound ? node.Wrap(updates.bound->size)
                                          : size.Like(values.shape()[dim])),
                "the number of updates is not that of the indices");
    values = Resized(values, dim, at->shape[dim]);
    at->starts[0] = Filled(node, {at->starts[0], indices.bound}, -1);
  }
  return ScatterAt(node, values, at->starts, at->indexed, at->window);
}

Values TensorScatter(Node& node) {
  const Expr cache = node.In(0), update = node.In(1);
  const int64_t axis = node.Axis(node.Int("axis", -2), cache.rank());
  const bool circular = node.Choice("mode", {"linear", "circular"}) == "circular";
  if (!node.HasRanks({-1, cache.rank(), 1})) return {};
  const int64_t room = cache.shape()[axis], length = update.shape()[axis];
  if (axis == 0 || length > room || Replaced(update.shape(), axis, room) != cache.shape())
    return node.Invalid("has an update that does not fit its cache");
  const Expr start = node.Input(2) ? node.In(2).To(DType::kI64) : node.Number(0, DType::kI64);
  if (!circular) node.Assert((start >= 0) & (start <= room - length), "an update leaves the cache");
  const Expr place =
      Along(start, update, 0) + expand::Iota(node, DType::kI64, update.shape(), axis);
  return ScatterAt(node, update, (circular ? Wrapped(place, room) : place).value, axis,
                   Replaced(Sequence(0, cache.rank()), axis, kNoDim));
}

constexpr Operator kOperators[] = {
    {"Scatter", 3, ScatterElements},
    {"ScatterElements", 3, ScatterElements},
    {"ScatterND", 3, ScatterNd, Operator::kBounded},
    {"TensorScatter", 2, TensorScatter},
};

}  // namespace

Operators ScatterOperators() { return kOperators; }

}  // namespace modelc::onnx
