// Operators that write updates into a copy of their input.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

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
  const Expr counts = sums_of(node.Number(1, DType::kI64, data.sizes()),
                              node.Number(1, DType::kI64, updates.sizes()))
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
  if (ElementCount(node.Input(0)) == 0) return {node.Input(0)};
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
  const Value indices = CheckedIndices(node, node.Input(1), data.sizes()[axis]);
  return ScatterAt(node, node.Input(2), indices, axis,
                   Replaced(Sequence(0, data.rank()), axis, kNoDim));
}

Values ScatterNd(Node& node) {
  const SizesRef tuples = node.In(1).sizes();
  if (!tuples.empty() && tuples.back() == 0) {
    // An empty index stands for the whole tensor, which is row 0 of a tensor with one row.
    const Expr data = node.In(0), rows = data.Reshaped(Join(1, data.sizes()));
    const Expr zeros = node.Number(0, DType::kI64, Join(tuples.drop_back(), 1));
    return {Apply(node, "ScatterND", {rows, zeros, node.Input(2)}).Reshaped(data.sizes())};
  }
  const std::optional<Subscripts> at = SubscriptsOf(node, node.Input(0), node.Input(1), 0);
  return at ? ScatterAt(node, node.Input(2), at->starts, at->indexed, at->window) : Values();
}

Values TensorScatter(Node& node) {
  const Expr cache = node.In(0), update = node.In(1);
  const int64_t axis = node.Axis(node.Int("axis", -2), cache.rank());
  const bool circular = node.Choice("mode", {"linear", "circular"}) == "circular";
  if (!node.HasRanks({-1, cache.rank(), 1})) return {};
  const Size room = cache.sizes()[axis], length = update.sizes()[axis];
  constexpr const char* kMisfit = "has an update that does not fit its cache";
  if (axis == 0 || !node.ExpectAtMost(length, room, kMisfit) ||
      !node.ExpectEqual(Replaced(update.sizes(), axis, room), cache.sizes(), kMisfit)) {
    return node.Invalid(kMisfit);
  }
  const Expr start = node.Input(2) ? node.In(2).To(DType::kI64) : node.Number(0, DType::kI64);
  if (!circular) node.Assert((start >= 0) & (start <= room - length), "an update leaves the cache");
  const Expr place =
      Along(start, update, 0) + expand::Iota(node, DType::kI64, update.sizes(), axis);
  return ScatterAt(node, update, (circular ? Wrapped(place, room) : place).value, axis,
                   Replaced(Sequence(0, cache.rank()), axis, kNoDim));
}

constexpr Operator kOperators[] = {
    {"Scatter", 3, ScatterElements},
    {"ScatterElements", 3, ScatterElements},
    {"ScatterND", 3, ScatterNd},
    {"TensorScatter", 2, TensorScatter},
};

}  // namespace

Operators ScatterOperators() { return kOperators; }

}  // namespace modelc::onnx
