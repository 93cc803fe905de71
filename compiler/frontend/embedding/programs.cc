#include "compiler/frontend/embedding/programs.h"

#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "compiler/expand/random_bits.h"
#include "compiler/expand/special.h"
#include "compiler/frontend/embedding/shards.h"
#include "llvm/ADT/ScopeExit.h"

namespace modelc::embedding {
namespace {

using graph::Builder;
using graph::Join;
using graph::Shape;
using graph::ShapeRef;
using mlir::ValueRange;

// While it lives, ops and errors carry the name.
auto Naming(Builder& builder, const std::string& name) {
  const mlir::Location outer = builder.location();
  builder.set_location(mlir::NameLoc::get(builder.op_builder().getStringAttr(name), outer));
  return llvm::scope_exit([&builder, outer] { builder.set_location(outer); });
}

Expr Sum(Expr x, int64_t dim) { return x.With(x.builder->Reduce<graph::AddOp>(x, dim)); }
Expr Column(Expr x) { return x.Reshaped(Join(x.shape(), 1)); }

// One feature's part of a batch. A sequence has its length already.
struct Bags {
  // What the weighted sum of each of this device's bags is multiplied with, as a column.
  Expr Scales(Table::Combiner combiner) const {
    const Expr own = own_weights;
    if (combiner == Table::SUM) return Column(Sum(own, 1)).Like(1);
    const Expr total = combiner == Table::MEAN ? Sum(own, 1) : Sqrt(Sum(own * own, 1));
    return Column(Select(Equal(total, 0), 0, 1 / total));
  }

  // Of the examples of all devices. The ids are i32 and count rows of this device. Padding, and a
  // row of another device, is -1.
  Expr ids, weights;
  Expr own_weights;  // Of this device's examples. Padding has 0.
  Expr are_valid;
};

bool CheckDevices(const Config& config, Builder& builder) {
  if (config.devices() > 1 && config.devices() != builder.device_count()) {
    builder.Fail("the tables are sharded over " + llvm::Twine(config.devices()) +
                 " devices, but the program is for " + llvm::Twine(builder.device_count()));
  }
  return builder.ok();
}

// Takes a program's operands in order, and checks them.
class Operands {
 public:
  Operands(const Config& config, Builder& builder, ValueRange values)
      : config_(config), builder_(builder), left_(values) {
    CheckDevices(config, builder);
    step = Take("the step", {DType::kI32});
    for (const Table& table : config.table()) {
      Values& own = state.emplace_back();
      for (const StateTensor& tensor : StateOf(table)) {
        own.push_back(Take("table '" + NameOf(table, tensor) + "'",
                           {DType::kF32, {ShardRows(config, table), tensor.width}}));
      }
    }
    for (const Feature& feature : config.feature()) batch.push_back(TakeBags(feature));
    if (builder.ok()) CheckCounts();
  }

  Expr Take(const std::string& what, const TensorSpec& spec) {
    if (!left_.empty() && SpecOf(left_.front().getType()) == spec)
      return {&builder_, std::exchange(left_, left_.drop_front()).front()};
    builder_.Fail(what + " must be " + spec.ToString() + ", but is " + Next());
    return {&builder_, builder_.Splat(0, ElementType(builder_.location().getContext(), spec.dtype),
                                      spec.shape)};
  }

  bool Finish() {
    if (!left_.empty()) builder_.Fail("there are more operands than the tables and features take");
    return builder_.ok();
  }

  Expr step;
  llvm::SmallVector<Values> state;  // By table.
  llvm::SmallVector<Bags> batch;    // By feature.

 private:
  // Places among a table's ids are i32, and each id has a row.
  void CheckCounts() {
    llvm::SmallVector<int64_t> counts(config_.table_size());
    for (auto [feature, bags] : llvm::zip(config_.feature(), batch)) {
      const int index = TableOf(config_, feature);
      const Table& table = config_.table(index);
      const int64_t most = std::min<int64_t>(INT32_MAX, graph::kMaxElements / table.width());
      counts[index] += graph::CountOf(bags.ids);
      if (counts[index] <= most) continue;
      return builder_.Fail("a batch may have " + llvm::Twine(most) + " ids of table '" +
                           table.name() + "', but has " + llvm::Twine(counts[index]));
    }
  }

  std::string Next() const {
    return left_.empty() ? "missing" : SpecOf(left_.front().getType()).ToString();
  }

  Bags TakeBags(const Feature& feature) {
    const std::string about = "feature '" + feature.name() + "' of table '" + feature.table() + "'";
    const TensorSpec spec = left_.empty() ? TensorSpec() : SpecOf(left_.front().getType());
    if (spec.shape.size() != 2 || IsFloat(spec.dtype) || spec.dtype == DType::kBool)
      builder_.Fail("the ids of " + about + " must be integers [examples, bag], but are " + Next());
    if (!builder_.ok()) return {};
    const auto named = Naming(builder_, feature.name());
    Expr ids = Take(about, spec);
    Expr weights = feature.weighted() ? Take("the weights of " + about, {DType::kF32, spec.shape})
                                      : ids.To(DType::kF32).Like(1);
    if (ids.bits() < 32) ids = ids.To(DType::kI32);
    const Table& table = config_.table(TableOf(config_, feature));
    const int64_t rows = ShardRows(config_, table);
    auto all = [&](Expr x) { return x.With(builder_.Reduce<graph::AndOp>(x, {0, 1})); };
    Expr fit = ids < table.vocabulary_size();
    ids = Max(ids, IsUnsigned(ids.dtype()) ? 0 : -1).To(DType::kI32);
    weights = Select(ids >= 0, weights, 0);
    if (feature.has_sequence_length()) {
      for (auto [x, filler] : {std::pair{&ids, -1}, {&weights, 0}}) {
        *x = x->With(builder_.Pad(*x, builder_.Splat(filler, graph::ElementOf(*x)), {0, 0},
                                  {0, feature.sequence_length() - spec.shape[1]}));
      }
    }
    const Shards shards{config_.devices()};
    ids = shards.AskedFor(ids, all(fit), rows);
    if (shards.devices > 1) fit = ids < rows;
    builder_.Assert(
        fit, absl::StrCat("table '", table.name(), "' has ", table.vocabulary_size(),
                          " rows, but feature '", feature.name(), "' has an id beyond them"));
    return {ids, feature.weighted() ? shards.OfAll(weights) : (ids >= 0).To(DType::kF32), weights,
            all(fit)};
  }

  const Config& config_;
  Builder& builder_;
  ValueRange left_;
};

// Equal ids form a group, which goes by the place of its first in sorted order:
//
//   ids  7 3 7 -1     sorted  -1 3 7 7     distinct  -1 3 7 -1     groups  2 1 2 -1
struct Grouping {
  explicit Grouping(Expr ids) {
    Builder& builder = *ids.builder;
    const int64_t count = ids.shape()[0];
    const Expr order = ids.With(builder.Sort(ids.value, 0, count, [&](ValueRange a, ValueRange b) {
      return Values{ids.With(a[0]) < ids.With(b[0])};
    }));
    const Expr sorted = ids.With(builder.Gather(ids, order.value, 0, graph::kNoDim));
    const mlir::Value none = builder.Splat(-1, graph::ElementOf(ids));
    const Expr is_first = NotEqual(sorted, ids.With(builder.Pad(sorted, none, 1, -1)));
    distinct = Select(is_first, sorted, -1);
    const Expr firsts = Select(is_first, expand::Iota(builder, DType::kI32, count, 0), -1);
    const Values latest = builder.Scan(firsts.value, none, 0, [&](ValueRange a, ValueRange b) {
      return Values{Max(ids.With(a[0]), ids.With(b[0]))};
    });
    groups =
        ids.With(builder.Scatter(ids.Like(-1).value, latest, order.value, 0, graph::kNoDim,
                                 [](ValueRange, ValueRange fresh) { return Values(fresh); })[0]);
  }

  Expr distinct, groups;
};

// Ids of one feature, with the gradient of the row that each names.
struct Touch {
  Expr ids, gradients;
};

// The distinct ids, among others that are -1, with the sum of the gradients of each.
Touch Summed(llvm::ArrayRef<Touch> touches) {
  const Expr any = touches[0].gradients;
  const auto flat = llvm::map_to_vector(touches, [](const Touch& touch) {
    return touch.ids.Reshaped(graph::CountOf(touch.ids)).value;
  });
  const Grouping grouping(any.With(any.builder->Concat(flat, 0)));
  Expr sums = any.With(
      any.builder->Splat(0, graph::ElementOf(any), {grouping.groups.shape()[0], any.shape()[2]}));
  int64_t first = 0;
  for (const auto& [ids, gradients] : touches) {
    const Expr groups = grouping.groups.Sliced(0, first, graph::CountOf(ids)).Reshaped(ids.shape());
    sums = any.With(CombineAt(sums.value, gradients.value, groups, [&](ValueRange a, ValueRange b) {
      return Values{any.With(a[0]) + any.With(b[0])};
    })[0]);
    first += graph::CountOf(ids);
  }
  return {grouping.distinct, sums};
}

// Normal, but within two deviations: uniform numbers through the inverse of the distribution.
// A shard has the numbers that its rows have in the whole table.
Expr InitialRows(const Config& config, const Table& table, Expr key) {
  const Shape shape = {ShardRows(config, table), table.width()};
  const Expr shard =
      config.devices() > 1 ? key.With(key.builder->DeviceId()).To(DType::kU64) : key.Like(0);
  const Expr bits =
      expand::Threefry(expand::Stack({key, shard * graph::Product(shape)}, 0), shape, DType::kU64)
          .bits;
  const Expr uniform = ((bits >> 41).To(DType::kI32).To(DType::kF32) + 0.5) * 0x1p-22 - 1;
  const double deviation =
      table.has_initial_deviation() ? table.initial_deviation() : 1 / std::sqrt(table.width());
  return ErfInv(uniform * std::erf(std::numbers::sqrt2)) * (std::numbers::sqrt2 * deviation);
}

}  // namespace

Shape ActivationShape(const Config& config, const Feature& feature, int64_t examples) {
  const int64_t width = config.table(TableOf(config, feature)).width();
  return feature.has_sequence_length() ? Shape{examples, feature.sequence_length(), width}
                                       : Shape{examples, width};
}

Values Initialise(const Config& config, Expr seed) {
  Builder& builder = *seed.builder;
  if (!CheckDevices(config, builder)) return {};
  Values state = {seed.Like(0).To(DType::kI32)};
  for (auto [index, table] : llvm::enumerate(config.table())) {
    const auto named = Naming(builder, table.name());
    const Expr rows = InitialRows(config, table, (seed.To(DType::kU64) << 32) + index);
    for (const StateTensor& tensor : StateOf(table)) {
      state.push_back(tensor.slot.empty()
                          ? rows
                          : builder.Splat(tensor.initial_value, graph::ElementOf(rows),
                                          {ShardRows(config, table), tensor.width}));
    }
  }
  return state;
}

Values LookUp(const Config& config, Builder& builder, ValueRange values) {
  Operands operands(config, builder, values);
  if (!operands.Finish()) return {};
  Values activations;
  for (auto [feature, bags] : llvm::zip(config.feature(), operands.batch)) {
    const auto named = Naming(builder, feature.name());
    const int table = TableOf(config, feature);
    const Expr rows = RowsAt(bags.ids.With(operands.state[table][0]), bags.ids);
    const Expr weighted = Select(Column(bags.ids) >= 0, rows * Column(bags.weights), 0);
    const Shards shards{config.devices()};
    activations.push_back(feature.has_sequence_length()
                              ? shards.Returned(weighted)
                              : shards.Returned(Sum(weighted, 1)) *
                                    bags.Scales(config.table(table).combiner()));
  }
  return activations;
}

Values Update(const Config& config, Builder& builder, ValueRange values, CallFunction call) {
  Operands operands(config, builder, values);
  if (!builder.ok()) return {};
  llvm::SmallVector<llvm::SmallVector<Touch>> touches(config.table_size());
  Expr are_valid = operands.batch[0].are_valid;
  for (auto [feature, bags] : llvm::zip(config.feature(), operands.batch)) {
    const auto named = Naming(builder, feature.name());
    const Shape shape = ActivationShape(config, feature, bags.own_weights.shape()[0]);
    Expr gradients = operands.Take("the gradient of feature '" + feature.name() + "'",
                                   {DType::kF32, ShapeRef(shape).vec()});
    const int table = TableOf(config, feature);
    if (!feature.has_sequence_length()) {
      gradients = (gradients * bags.Scales(config.table(table).combiner()))
                      .Reshaped({shape[0], 1, shape[1]});
    }
    touches[table].push_back(
        {bags.ids, Shards{config.devices()}.OfAll(gradients) * Column(bags.weights)});
    are_valid = are_valid & bags.are_valid;
  }
  if (!operands.Finish()) return {};

  // One bad id stops the whole update, wherever its assertion comes in the schedule.
  Values next = {operands.step + are_valid.To(DType::kI32)};
  for (auto [table, state, own] : llvm::zip(config.table(), operands.state, touches)) {
    const auto named = Naming(builder, table.name());
    const auto [ids, gradients] = Summed(own);
    next.append(Optimise(table, state, Select(are_valid, ids, -1), gradients, operands.step, call));
  }
  return next;
}

}  // namespace modelc::embedding
