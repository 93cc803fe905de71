// Reductions over dimensions and over windows, and batch norm.

#include "compiler/expand/pooling.h"
#include "compiler/frontend/stablehlo/combiners.h"
#include "compiler/frontend/stablehlo/op.h"
#include "compiler/frontend/stablehlo/ordered_reductions.h"

namespace modelc::stablehlo {
namespace {

using graph::Builder;
using graph::ElementOf;
using graph::Opcode;
using graph::Sliding;

// The parts of a reduction's inputs and initial values, in the types of its combiner, which may be
// wider.
struct Terms {
  Values inputs, inits;
};

// They are the first `operands`.
Terms ReadTerms(Op& op, size_t operands) {
  Terms terms{op.Parts(0, operands / 2), op.Parts(operands / 2, operands - operands / 2)};
  auto& [inputs, inits] = terms;
  if (inputs.empty() || inputs.size() != inits.size() ||
      llvm::any_of(inits, [](Value init) { return graph::RankOf(init) != 0; })) {
    op.Invalid("needs a scalar initial value for each input");
  }
  for (Value& input : inputs) input = op.builder.Fit(input, graph::SizesOf(inputs[0]));
  if (!llvm::all_equal(llvm::map_range(inputs, [](Value input) { return graph::SizesOf(input); })))
    op.Invalid("needs inputs of one shape");
  if (!op.ok()) return terms;
  size_t part = 0;
  for (mlir::Type type : op.Region().getArgumentTypes()) {
    for (mlir::RankedTensorType tensor : TensorsIn(type)) {
      const DType dtype = TensorSpec{*PortDType(tensor.getElementType())}.AsReal().dtype;
      for (size_t end = std::min(part + PartCount(tensor), inputs.size()); part < end; ++part) {
        for (Value* value : {&inputs[part], &inits[part]})
          *value = Expr{&op.builder, *value}.To(dtype);
      }
    }
  }
  return terms;
}

bool IsIdentity(Builder& builder, Value value, Opcode opcode) {
  const std::optional<HostTensor> known = SplatOf(value);
  const Value identity = builder.Identity(opcode, ElementOf(value));
  return known && builder.ok() && known->bytes() == SplatOf(identity)->bytes();
}

// A graph reduction may apply its initial values many times. So `reduce` starts from the opcode's
// identity, and the program's own values join at the end.
Values FromIdentity(Op& op, const Terms& terms, Opcode opcode,
                    llvm::function_ref<Values(const Terms&, Builder::Combine)> reduce) {
  Builder& builder = op.builder;
  const bool accumulates = opcode == Opcode::kAdd || opcode == Opcode::kMul;
  Terms wide;
  for (const Value input : terms.inputs) {
    wide.inputs.push_back(accumulates ? builder.Widen(input) : input);
    wide.inits.push_back(builder.Identity(opcode, ElementOf(wide.inputs.back())));
  }
  Values results = reduce(wide, [&](ValueRange sums, ValueRange elements) {
    if (ElementOf(sums[0]) == ElementOf(terms.inits[0])) return op.Combine(sums, elements);
    return Values{opcode == Opcode::kAdd ? builder.Add(sums[0], elements[0])
                                         : builder.Mul(sums[0], elements[0])};
  });
  if (!op.ok()) return {};
  for (auto [result, init] : llvm::zip(results, terms.inits))
    result = builder.Convert(result, ElementOf(init));
  if (llvm::all_of(terms.inits, [&](Value init) { return IsIdentity(builder, init, opcode); }))
    return results;
  return op.CombineEach(terms.inits, results);
}

// Takes two pairs of a value and its position, and gives the earlier one first.
std::pair<Values, Values> ByPosition(Builder& builder, ValueRange a, ValueRange b) {
  const Value in_order = builder.Compare(graph::Predicate::kLt, a[1], b[1]);
  auto pick = [&](ValueRange p, ValueRange q) {
    return Values{builder.Select(in_order, p[0], q[0]), builder.Select(in_order, p[1], q[1])};
  };
  return {pick(a, b), pick(b, a)};
}

// Whether it is an argmax or an argmin whose initial values win against no element.
bool SeeksAPosition(Op& op, const Terms& terms, ShapeRef dims) {
  if (dims.size() != 1 || terms.inputs.size() != 2) return false;
  const std::optional<Opcode> extreme = SoughtExtreme(op.source, dims[0]);
  return extreme && IsIdentity(op.builder, terms.inits[0], *extreme) &&
         IsIdentity(op.builder, terms.inits[1], Opcode::kAdd);
}

Values Reduce(Op& op) {
  Builder& builder = op.builder;
  const Terms terms = ReadTerms(op, op.operand_count());
  const Shape dims = op.Dims("dimensions", op.Operand(0).rank());
  if (!op.ok()) return {};
  if (const std::optional<Opcode> opcode = SoleOpcode(op.Region())) {
    return FromIdentity(op, terms, *opcode, [&](const Terms& wide, Builder::Combine combine) {
      return builder.Reduce(wide.inputs, wide.inits, dims, combine);
    });
  }
  if (!SeeksAPosition(op, terms, dims)) return ReduceInOrder(op, terms.inputs, terms.inits, dims);
  // Of two NaNs the combiner keeps its first argument, so that has to be the earlier one.
  return builder.Reduce(terms.inputs, terms.inits, dims, [&](ValueRange a, ValueRange b) {
    const auto [earlier, later] = ByPosition(builder, a, b);
    return op.Combine(earlier, later);
  });
}

Sliding ReadSliding(Op& op, size_t rank) {
  Sliding sliding{op.Each("window_strides", rank, 1, 1), op.Each("window_dilations", rank, 1, 1)};
  for (auto [index, amount] :
       llvm::enumerate(op.Each("padding", 2 * rank, -graph::kMaxElements, 0))) {
    (index % 2 == 0 ? sliding.low : sliding.high).push_back(amount);
  }
  return sliding;
}

// The windows of a reduce_window, whose sizes and paddings may be open.
struct Windows {
  Sizes sizes, low, high;
  Shape strides, dilations, base_dilations;
};

// A cumulative sum arrives as a window as long as its dimension, padded on one side to match.
std::optional<int64_t> ScannedDim(SizesRef shape, const Windows& windows) {
  std::optional<int64_t> scanned;
  for (auto [dim, size, low, high] : llvm::enumerate(windows.sizes, windows.low, windows.high)) {
    if (windows.strides[dim] != 1 || windows.dilations[dim] != 1 || low + high != size - 1)
      return std::nullopt;
    if (size == 1 && low == 0) continue;
    if (scanned || !SurelyAtMost(shape[dim], size) || (low != 0 && high != 0)) return std::nullopt;
    scanned = dim;
  }
  return scanned;
}

Values ReduceWindows(Op& op, const Terms& terms, const Windows& windows) {
  Builder& builder = op.builder;
  if (!op.ok()) return {};
  const Shape gaps =
      llvm::map_to_vector<6>(windows.base_dilations, [](int64_t dilation) { return dilation - 1; });
  const mlir::Type flag = builder.op_builder().getI1Type();
  const Value no = builder.Splat(0, flag);
  const Value is_term = Dilate(builder, builder.Splat(1, flag, op.Operand(0).sizes()), no, gaps);
  if (!op.ok()) return {};
  const std::optional<int64_t> dim = ScannedDim(graph::SizesOf(is_term), windows);
  const bool reversed = dim && windows.high[*dim] != 0;
  auto directed = [&](Values values) {
    for (Value& value : values) value = reversed ? builder.Reverse(value, *dim) : value;
    return values;
  };
  // A window's own padding is fixed, so open padding is made of values that take no part.
  const bool pads = !dim && SizesRef(Join(windows.low, windows.high)).is_open();
  auto padded = [&](Value input, Value value) {
    return pads ? builder.Pad(input, value, windows.low, windows.high) : input;
  };
  auto prepared = [&](Terms given) {
    for (auto [input, init] : llvm::zip(given.inputs, given.inits))
      input = padded(Dilate(builder, input, init, gaps), init);
    return directed(given.inputs);
  };
  auto sliding = [&] {
    auto own = [&](SizesRef amounts) {
      return pads ? Shape(amounts.size(), 0) : Shape(amounts.fixed());
    };
    return Sliding{windows.strides, windows.dilations, own(windows.low), own(windows.high)};
  };
  const SizesRef sizes = windows.sizes;

  if (const std::optional<Opcode> opcode = SoleOpcode(op.Region())) {
    return FromIdentity(op, terms, *opcode, [&](const Terms& wide, Builder::Combine combine) {
      return dim ? directed(builder.Scan(prepared(wide), wide.inits, *dim, combine))
                 : builder.ReduceWindow(prepared(wide), wide.inits, sizes.fixed(), sliding(),
                                        combine);
    });
  }
  const Values inputs = prepared(terms);
  if (dim)
    return directed(ScanInOrder(op, inputs, terms.inits, directed({is_term})[0], *dim, reversed));
  return ReduceWindowsInOrder(op, inputs, terms.inits, padded(is_term, no), sizes.fixed(),
                              sliding());
}

Values ReduceWindow(Op& op) {
  const Terms terms = ReadTerms(op, op.operand_count());
  const size_t rank = op.Operand(0).rank();
  const Shape sizes = op.Each("window_dimensions", rank, 1);
  const Sliding sliding = ReadSliding(op, rank);
  return ReduceWindows(op, terms,
                       {.sizes = Sizes(ShapeRef(sizes)),
                        .low = Sizes(ShapeRef(sliding.low)),
                        .high = Sizes(ShapeRef(sliding.high)),
                        .strides = sliding.strides,
                        .dilations = sliding.dilations,
                        .base_dilations = op.Each("base_dilations", rank, 1, 1)});
}

// Its last operands are the windows' sizes, strides, base dilations, dilations and paddings.
Values DynamicReduceWindow(Op& op) {
  if (!op.HasComputation()) return {};
  const size_t first = op.operand_count() - 5, rank = op.Operand(0).rank();
  const Terms terms = ReadTerms(op, first);
  Windows windows = {
      .sizes = op.CheckedSizes("window sizes", op.Counts(first), rank, 1),
      .strides = op.CheckedList("strides", op.Known(first + 1), rank, 1),
      .dilations = op.CheckedList("dilations", op.Known(first + 3), rank, 1),
      .base_dilations = op.CheckedList("base dilations", op.Known(first + 2), rank, 1)};
  const Sizes paddings =
      op.CheckedSizes("padding", op.Amounts(first + 4), 2 * rank, -graph::kMaxElements);
  for (auto [index, amount] : llvm::enumerate(paddings))
    (index % 2 == 0 ? windows.low : windows.high).push_back(amount);
  return ReduceWindows(op, terms, windows);
}

// Whether a select_and_scatter adds its source to zeros, as the gradient of pooling does.
bool AddsToZeros(Op& op, Expr source, Expr init) {
  mlir::Region& scatter = op.source->getRegion(1);
  return source.is_float() && init.rank() == 0 && init.dtype() == source.dtype() &&
         IsIdentity(op.builder, init, Opcode::kAdd) && SoleOpcode(scatter) == Opcode::kAdd &&
         llvm::all_of(scatter.getArgumentTypes(),
                      [&](mlir::Type type) { return type == init.value.getType(); });
}

// Finds the position of each window's chosen element, and takes the source there.
Values SelectAndScatter(Op& op) {
  Builder& builder = op.builder;
  const Expr x = op.Real(0), source = op.Real(1), init = op.Real(2);
  const Shape window = op.Each("window_dimensions", x.rank(), 1, 1);
  const Sliding sliding = ReadSliding(op, x.rank());
  if (x.rank() == 0 || source.rank() != x.rank())
    return op.Invalid("needs a source of its operand's rank");
  Shape windowed, subscripts = Sequence(0, x.rank());
  for (int64_t dim = x.rank() - 1; dim >= 0; --dim) {
    const bool slides = window[dim] > 1 || sliding.strides[dim] > 1 || sliding.low[dim] != 0 ||
                        sliding.high[dim] != 0;
    if (!slides && (dim > 0 || !windowed.empty())) continue;
    windowed.insert(windowed.begin(), dim);
    subscripts[dim] = graph::kNoDim;
  }
  const Sizes sizes = graph::Pick(x.sizes(), windowed);
  const Size places = graph::Product(sizes);
  const Expr numbers =
      expand::Iota(builder, places.most() <= INT32_MAX ? DType::kI32 : DType::kI64, places, 0)
          .Reshaped(sizes);
  const Values inputs = {x, builder.Broadcast(numbers, x.sizes(), windowed)};

  // The selector is asked about the earlier of two elements first. Position -1 is no element.
  auto choose = [&](ValueRange a, ValueRange b) -> Values {
    const auto [earlier, later] = ByPosition(builder, a, b);
    const Values keeps = op.Combine(earlier[0], later[0]);
    if (keeps.size() != 1) return {};
    const Expr stays = x.With(keeps[0]) & (x.With(earlier[1]) >= 0);
    return {builder.Select(stays, earlier[0], later[0]),
            builder.Select(stays, earlier[1], later[1])};
  };
  const Values none = {builder.Splat(0, ElementOf(x)), builder.Splat(-1, ElementOf(numbers))};
  Expr position = x.With(builder.ReduceWindow(inputs, none, window, sliding, choose)[1]);
  if (!op.ok()) return {};

  if (places.is_fixed() && position.sizes() == source.sizes() && AddsToZeros(op, source, init)) {
    expand::Windows windows{Sizes(x.sizes()), window, sliding, Shape(x.rank(), 0)};
    for (auto [i, dim] : llvm::enumerate(windowed))
      windows.pitches[dim] = graph::Product(SizesRef(sizes).drop_front(i + 1)).fixed();
    if (expand::CanAddToChosen(windows)) return {expand::AddToChosen(windows, position, source)};
  }
  Values starts(sizes.size());
  for (size_t i = sizes.size(); i-- > 1; position = position / sizes[i])
    starts[i] = position % sizes[i];
  starts[0] = position;
  return builder.Scatter(
      builder.BroadcastTo(init, x.sizes()), source.value, starts, windowed, subscripts,
      [&](ValueRange old, ValueRange fresh) { return op.Combine(old, fresh, 1); });
}

class BatchNorm {
 public:
  explicit BatchNorm(Op& op)
      : x(op.Real(0).Widened()),
        op_(op),
        feature_(op.Dim("feature_index", x.rank())),
        others_(graph::OtherDims(x.rank(), feature_)) {}

  Expr Operand(size_t index) const { return op_.Real(index).Widened(); }
  Expr Spread(Expr per_feature) const {
    return x.With(op_.builder.Broadcast(per_feature, x.sizes(), feature_));
  }
  Expr Sum(Expr all) const { return x.With(op_.builder.Reduce<graph::AddOp>(all, others_)); }
  Expr Mean(Expr all) const { return Sum(all) / graph::Product(graph::Pick(x.sizes(), others_)); }
  Expr InverseDeviation(Expr variance) const { return 1 / Sqrt(variance + op_.Float("epsilon")); }

  Expr Normalise(Expr mean, Expr variance) const {
    const Expr centred = x - Spread(mean), scale = InverseDeviation(variance) * Operand(1),
               scaled = centred * Spread(scale);
    return scaled + Spread(Operand(2));
  }

  Values Results(llvm::ArrayRef<Expr> results) const {
    return llvm::map_to_vector<2>(results,
                                  [&](Expr result) { return result.To(op_.ResultDType()).value; });
  }

  const Expr x;

 private:
  Op& op_;
  int64_t feature_;
  Shape others_;
};

Values BatchNormInference(Op& op) {
  const BatchNorm norm(op);
  return norm.Results(norm.Normalise(norm.Operand(3), norm.Operand(4)));
}

Values BatchNormTraining(Op& op) {
  const BatchNorm norm(op);
  const Expr mean = norm.Mean(norm.x), centred = norm.x - norm.Spread(mean),
             variance = norm.Mean(centred * centred);
  return norm.Results({norm.Normalise(mean, variance), mean, variance});
}

Values BatchNormGradient(Op& op) {
  const BatchNorm norm(op);
  const Expr inverse = norm.InverseDeviation(norm.Operand(3)), gradient = norm.Operand(4);
  const Expr centred = norm.x - norm.Spread(norm.Operand(2)), weighted = gradient * centred;
  const Expr along = centred * norm.Spread(norm.Mean(weighted) * inverse * inverse);
  const Expr projected = gradient - norm.Spread(norm.Mean(gradient)) - along;
  return norm.Results({projected * norm.Spread(norm.Operand(1) * inverse),
                       norm.Sum(weighted) * inverse, norm.Sum(gradient)});
}

constexpr Expansion kOps[] = {
    {"@stablehlo.dynamic_reduce_window", 7, DynamicReduceWindow},
    {"batch_norm_grad", 5, BatchNormGradient},
    {"batch_norm_inference", 5, BatchNormInference},
    {"batch_norm_training", 3, BatchNormTraining},
    {"reduce", 2, Reduce, 1},
    {"reduce_window", 2, ReduceWindow, 1},
    {"select_and_scatter", 3, SelectAndScatter, 2},
};

}  // namespace

std::span<const Expansion> ReductionOps() { return kOps; }

}  // namespace modelc::stablehlo
