// Ops whose indices are known only when they run: gathers, scatters and sorts.

#include "compiler/expand/bits.h"
#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {
namespace {

using graph::kNoDim;
using graph::OtherDims;

// The names under which gather and scatter keep the same lists of dimensions.
struct DimensionNames {
  StringRef window, collapsed, operand_batch, indices_batch, index_map;
};

constexpr DimensionNames kGather = {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                    "start_indices_batching_dims", "start_index_map"};
constexpr DimensionNames kScatter = {"update_window_dims", "inserted_window_dims",
                                     "input_batching_dims", "scatter_indices_batching_dims",
                                     "scatter_dims_to_operand_dims"};

// How the windows of a gather's result, or of a scatter's updates, lie in the operand.
class Subscripts {
 public:
  Subscripts(Op& op, const DimensionNames& names, int64_t operand_rank, Expr indices)
      : op_(op), indices_(indices) {
    op.Ignore({"indices_are_sorted"});
    vector_dim_ = op.Dim("index_vector_dim", indices.rank() + 1, 0);
    if (vector_dim_ == indices.rank()) indices_ = indices.Reshaped(Join(indices.sizes(), 1));
    index_map_ = op.Dims(names.index_map, operand_rank);
    const Shape places = OtherDims(indices_.rank(), vector_dim_);
    rank_ = places.size() + op.Ints(names.window).size();
    const Shape inside = op.Dims(names.window, rank_), operand_batch = op.Ints(names.operand_batch);
    const Shape indices_batch = op.Dims(names.indices_batch, indices_.rank());
    const Shape kept = OtherDims(
        operand_rank, op.CheckedDims(names.collapsed, Join(op.Ints(names.collapsed), operand_batch),
                                     operand_rank));
    if (!op.ok() || kept.size() != inside.size() || operand_batch.size() != indices_batch.size() ||
        llvm::is_contained(indices_batch, vector_dim_) ||
        indices_.sizes()[vector_dim_] != std::ssize(index_map_)) {
      op.Invalid("has dimension numbers that do not fit its operands");
      return;
    }
    place_dims_ = OtherDims(rank_, inside);
    place_shape_ = graph::Pick(indices_.sizes(), places);
    window_.assign(operand_rank, kNoDim);
    for (auto [from, to] : llvm::zip(kept, inside)) window_[from] = to;
    for (auto [from, to] : llvm::zip(operand_batch, indices_batch))
      window_[from] = place_dims_[to - (to > vector_dim_)];
  }

  ShapeRef window() const { return window_; }

  Sizes GatheredShape(SizesRef slice_sizes) const {
    Sizes shape(rank_);
    for (auto [dim, size] : llvm::zip(window_, slice_sizes)) {
      if (dim != kNoDim) shape[dim] = size;
    }
    for (auto [dim, size] : llvm::zip(place_dims_, place_shape_)) shape[dim] = size;
    return shape;
  }

  // The operand's dimensions that have a start, and the starts in `shape`. There is always one.
  std::pair<Shape, Values> Starts(SizesRef shape) const {
    if (index_map_.empty()) return {{0}, {op_.builder.Splat(0, graph::ElementOf(indices_), shape)}};
    Shape indexed = index_map_;
    llvm::sort(indexed);
    Values starts;
    for (int64_t dim : indexed) {
      const Expr column =
          indices_.Sliced(vector_dim_, llvm::find(index_map_, dim) - index_map_.begin(), 1);
      starts.push_back(op_.builder.Broadcast(column.Reshaped(place_shape_), shape, place_dims_));
    }
    return {indexed, starts};
  }

 private:
  Op& op_;
  Expr indices_;
  int64_t vector_dim_, rank_;
  Shape index_map_, window_;
  Shape place_dims_;  // The dimensions that tell one window from another.
  Sizes place_shape_;
};

Values Gather(Op& op, SizesRef slice_sizes) {
  const Tensor x = op.Operand(0);
  const Subscripts subscripts(op, kGather, x.rank(), op.Real(1));
  const Sizes sizes = op.CheckedSizes("slice_sizes", slice_sizes, x.rank(), 0);
  if (!op.ok()) return {};
  const Sizes shape = subscripts.GatheredShape(sizes);
  const auto [indexed, starts] = subscripts.Starts(shape);
  return x
      .Map([&](Expr part) {
        return x.rank() == 0 ? op.builder.BroadcastTo(part, shape)
                             : op.builder.Gather(part, starts, indexed, subscripts.window());
      })
      .parts();
}

Values Scatter(Op& op) {
  op.Ignore({"unique_indices"});
  const size_t count = op.operand_count() / 2;
  const Sizes shape(op.Operand(0).sizes());
  const Subscripts subscripts(op, kScatter, shape.size(), op.Real(count));
  const SizesRef updated = op.Operand(count + 1).sizes();
  if (!op.ok()) return {};
  const auto [indexed, starts] = subscripts.Starts(updated);
  auto reshaped = [&](Values values, SizesRef to) {
    for (Value& value : values) value = op.builder.Reshape(value, to);
    return values;
  };
  // A scalar has no dimension to index, so it gets one.
  const Values inputs = shape.empty() ? reshaped(op.Parts(0, count), 1) : op.Parts(0, count);
  return reshaped(
      op.builder.Scatter(inputs, op.Parts(count + 1), starts, indexed,
                         shape.empty() ? ShapeRef(kNoDim) : subscripts.window(),
                         [&](ValueRange old, ValueRange fresh) { return op.Combine(old, fresh); }),
      shape);
}

Values DynamicSlice(Op& op) {
  const Tensor x = op.Operand(0);
  const Values starts = op.Parts(1);
  const Shape sizes = op.Each("slice_sizes", x.rank(), 0);
  if (starts.size() != sizes.size()) return op.Invalid("needs a start for each dimension");
  return x.Map([&](Expr part) { return op.builder.DynamicSlice(part, starts, sizes); }).parts();
}

Values DynamicUpdateSlice(Op& op) {
  const Tensor x = op.Operand(0), update = op.Operand(1);
  const Values starts = op.Parts(2);
  if (std::ssize(starts) != x.rank() || update.rank() != x.rank())
    return op.Invalid("needs a start and an update for each dimension");
  return x
      .Zip(update,
           [&](Expr whole, Expr part) { return op.builder.DynamicUpdate(whole, part, starts); })
      .parts();
}

Values Permute(Op& op, Values values, Value order, int64_t dim) {
  Shape window = Sequence(0, graph::RankOf(order));
  if (!op.ok()) return {};
  window[dim] = kNoDim;
  for (Value& value : values) value = op.builder.Gather(value, order, dim, window);
  return values;
}

// The first `ranks` of the first `count` operands. `compare` runs the `comparator`.
Values SortOperands(Op& op, size_t count, mlir::Region& comparator, int64_t dim, Size ranks,
                    llvm::function_ref<Values(ValueRange)> compare) {
  if (comparator.getNumArguments() != 2 * count)
    return op.Invalid("needs two arguments for each operand");

  // Operands that the comparator does not look at are no keys.
  auto is_key = [&](size_t i) {
    return i == 0 || !comparator.getArgument(2 * i).use_empty() ||
           !comparator.getArgument(2 * i + 1).use_empty();
  };
  Values keys;
  for (size_t i = 0; i < count; ++i) {
    if (is_key(i)) keys.append(op.Parts(i, 1));
  }
  auto precedes = [&](ValueRange first, ValueRange second) {
    Values arguments;
    for (size_t i = 0; i < count; ++i) {
      for (ValueRange* side : {&first, &second}) {
        for (Value part : op.Parts(i, 1)) {
          arguments.push_back(is_key(i) ? side->front()
                                        : op.builder.Splat(0, graph::ElementOf(part)));
          if (is_key(i)) *side = side->drop_front();
        }
      }
    }
    return compare(arguments);
  };
  return Permute(op, op.Parts(0, count), op.builder.Sort(keys, dim, ranks, precedes), dim);
}

Values Sort(Op& op) {
  op.Ignore({"is_stable"});  // Every sort is.
  const int64_t dim = op.Dim("dimension", op.Operand(0).rank(), -1);
  if (!op.ok()) return {};
  mlir::Region& comparator = op.source->getRegion(0);
  return SortOperands(
      op, op.operand_count(), comparator, dim, op.Operand(0).sizes()[dim],
      [&](ValueRange arguments) { return op.translator.Run(comparator, arguments); });
}

Values TopK(Op& op, Size count) {
  const Expr x = op.Real(0);
  if (x.rank() == 0) return op.Invalid("needs a dimension to sort");
  const int64_t last = x.rank() - 1;
  const bool takes_largest = op.Int("largest", 1) != 0;
  op.Ignore({"is_stable"});
  const Value order = op.builder.Sort(x.value, last, count, [&](ValueRange a, ValueRange b) {
    const Expr first = TotalOrderKey(x.With(a[0])), second = TotalOrderKey(x.With(b[0]));
    return Values{takes_largest ? first > second : first < second};
  });
  Values results = Permute(op, {x}, order, last);
  results.push_back(order);
  return results;
}

Values StaticTopK(Op& op) {
  return TopK(op, op.Find("k") ? op.Int("k") : Join(0, op.ResultShape()).back());
}

// The last operand of a dynamic op.
Size CountOperand(Op& op) {
  const Sizes counts = op.Counts(op.operand_count() - 1);
  if (counts.size() != 1) op.Invalid("needs one integer as its k");
  return op.ok() ? counts[0] : 0;
}

// It may approximate, and may leave more than k candidates. Here they are the exact first ones.
Values ApproxTopK(Op& op) {
  const size_t count = op.operand_count() / 2;
  auto config = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(op.Find("mhlo.backend_config"));
  auto dim = config ? config.getAs<mlir::IntegerAttr>("reduction_dim") : nullptr;
  const auto results =
      TensorsIn(op.source->getNumResults() > 0 ? op.source->getResultTypes()[0]
                                               : op.builder.op_builder().getNoneType());
  const int64_t rank = op.Operand(0).rank();
  if (!dim || dim.getValue().uge(rank) || results.size() != 1 || results[0].getRank() != rank)
    return op.Invalid("needs a reduction_dim of its operands in its mhlo.backend_config");
  if (!op.HasComputation()) return {};
  // They would fill the candidates that an approximation leaves empty.
  op.IgnoreOperands(count, count);

  const auto along = static_cast<int64_t>(dim.getValue().getZExtValue());
  const bool is_dynamic = op.operand_count() % 2 == 1;
  if (!is_dynamic && results[0].isDynamicDim(along))
    return op.Unsupported("an open number of candidates");
  const Size ranks = is_dynamic ? CountOperand(op) : results[0].getDimSize(along);
  return SortOperands(op, count, op.Region(), along, ranks, [&](ValueRange arguments) {
    return op.translator.Call(op.Region().getParentOp(), arguments);
  });
}

constexpr Expansion kOps[] = {
    {"@ApproxTopK", 2, ApproxTopK},
    {"@mhlo.topk", 1, StaticTopK},
    {"@stablehlo.dynamic_approx_top_k", 3, ApproxTopK},
    {"@stablehlo.dynamic_top_k", 2, [](Op& op) { return TopK(op, CountOperand(op)); }},
    {"chlo.top_k", 1, StaticTopK},
    {"dynamic_gather", 3, [](Op& op) { return Gather(op, op.Counts(2)); }},
    {"dynamic_slice", 1, DynamicSlice},
    {"dynamic_update_slice", 2, DynamicUpdateSlice},
    {"gather", 2, [](Op& op) { return Gather(op, op.Ints("slice_sizes")); }},
    {"scatter", 3, Scatter, 1},
    {"sort", 1, Sort, 1},
};

}  // namespace

std::span<const Expansion> IndexingOps() { return kOps; }

}  // namespace modelc::stablehlo
