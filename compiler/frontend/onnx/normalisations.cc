// Softmax and normalisations. f16 and bf16 are widened for the whole of each.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// Marks the first of the largest elements.
Expr Hardmax(Expr x, ShapeRef dims) {
  const SizesRef shape = x.sizes();
  const int64_t axis = dims[0];
  const Expr flat =
      x.Reshaped(Join(shape.take_front(axis), graph::Product(graph::Pick(shape, dims)),
                      shape.drop_front(dims.back() + 1)));
  const Expr first = Unreduce(IndexOf(IsLargest(flat, axis), axis), flat, axis);
  return As(Equal(first, expand::Iota(*x.builder, DType::kI64, flat.sizes(), axis)), x)
      .Reshaped(shape);
}

template <Expr (*kFunction)(Expr, ShapeRef)>
Values AlongAxis(Node& node) {
  const Expr x = node.In(0);
  // Before opset 13 it spans every axis from the given one on.
  const bool old = node.opset() < 13;
  const int64_t axis = node.Axis(node.Int("axis", old ? 1 : -1), x.rank());
  if (!node.ok()) return {};
  return {As(kFunction(x.Widened(), Sequence(axis, old ? x.rank() : axis + 1)), x)};
}

Expr InverseDeviation(Node& node, Expr variance) {
  return 1.0 / Sqrt(variance + node.Float("epsilon", 1e-5));
}

struct Moments {
  Moments(Expr x, ShapeRef dims)
      : mean(Mean(x, dims)),
        centred(x - Unreduce(mean, x, dims)),
        variance(Mean(centred * centred, dims)) {}

  Expr mean, centred, variance;
};

Expr Standardised(Node& node, Expr x, ShapeRef dims) {
  const Moments moments(x, dims);
  return moments.centred * Unreduce(InverseDeviation(node, moments.variance), x, dims);
}

Shape TrailingAxes(Node& node) {
  const int64_t rank = RankOf(node.Input(0));
  return Sequence(node.Axis(node.Int("axis", -1), rank), rank);
}

Values LayerNormalization(Node& node) {
  const Expr x = node.Stashed(node.In(0));
  const Shape dims = TrailingAxes(node);
  const DType stash = node.FloatTypeOr("stash_type", DType::kF32);
  const Moments moments(x, dims);
  const Expr inverse = InverseDeviation(node, moments.variance);
  Expr y = moments.centred * Unreduce(inverse, x, dims) * As(node.In(1), x);
  if (node.Input(2)) y = y + As(node.In(2), x);
  return {As(y, node.Input(0)), KeepDims(moments.mean, x, dims).To(stash),
          KeepDims(inverse, x, dims).To(stash)};
}

Values RmsNormalization(Node& node) {
  const Expr x = node.Stashed(node.In(0));
  const Shape dims = TrailingAxes(node);
  const DType stash = node.FloatTypeOr("stash_type", DType::kF32);
  const Expr inverse = InverseDeviation(node, Mean(x * x, dims));
  return {As(x * Unreduce(inverse, x, dims) * As(node.In(1), x), node.Input(1)),
          KeepDims(inverse, x, dims).To(stash)};
}

Expr ScaleChannels(Node& node, Expr x, Expr scale, Expr bias) {
  auto spread = [&](Expr part) {
    return x.With(node.Broadcast(As(part, x), x.sizes(), Sequence(1, 1 + part.rank())));
  };
  const Expr scaled = x * spread(scale);
  return As(scaled + spread(bias), node.Input(0));
}

// PyTorch exports a group norm as an instance norm of [N, groups, all else]. With the channels and
// the pixels apart again, it can work on any layout.
Expr Unflattened(Expr x) {
  auto reshape = x.value.getDefiningOp<graph::ReshapeOp>();
  const SizesRef image = reshape ? SizesOf(reshape.getInput()) : SizesRef();
  if (x.rank() != 3 || image.size() < 3 || ElementCount(x) == 0 || image[0] != x.sizes()[0] ||
      image[1] % x.sizes()[1] != 0) {
    return x;
  }
  return x.Reshaped(Replaced(image, 1, {x.sizes()[1], image[1] / x.sizes()[1]}));
}

Values InstanceNormalization(Node& node) {
  const Sizes shape(SizesOf(node.Input(0)));
  const Expr x = Unflattened(node.In(0)).Widened();
  return {ScaleChannels(node, Standardised(node, x, Sequence(2, x.rank())), node.In(1), node.In(2))
              .Reshaped(shape)};
}

Values GroupNormalization(Node& node) {
  const Expr x = node.Stashed(node.In(0));
  const int64_t groups = node.Int("num_groups");
  if (x.rank() < 2 || groups < 1 || SurelyDiffer(x.sizes()[1] % groups, 0))
    return node.Invalid("has channels that do not divide into its groups");
  const Expr grouped = x.Reshaped(Replaced(x.sizes(), 1, {groups, x.sizes()[1] / groups}));
  const Expr y = Standardised(node, grouped, Sequence(2, grouped.rank()));
  // Before opset 21, the scale and the bias have an element for each group.
  const Size scales = ElementCount(node.Input(1));
  const bool by_group =
      scales != x.sizes()[1] && (scales.is_open() ? node.opset() < 21 : scales == groups);
  return {ScaleChannels(node, by_group ? y : y.Reshaped(x.sizes()), node.In(1), node.In(2))
              .Reshaped(x.sizes())};
}

Values BatchNormalization(Node& node) {
  const double momentum = node.Float("momentum", 0.9);
  const bool trains = node.opset() < 14 ? node.HasOutputsFrom(1) : node.Flag("training_mode");
  const Expr input = node.In(0).Widened();
  // A vector is a batch with one channel.
  const Expr x = input.rank() == 1 ? input.Reshaped({ElementCount(input), 1}) : input;
  const Shape others = node.Flag("spatial", true) ? graph::OtherDims(x.rank(), 1) : Shape{0};
  if (x.rank() < 2) return node.Invalid("cannot normalise a scalar");
  Expr mean = As(node.In(3), x), variance = As(node.In(4), x);
  Values results(1);
  if (trains) {
    const Moments moments(x, others);
    results.push_back(As(mean * momentum + moments.mean * (1 - momentum), node.Input(3)));
    results.push_back(As(variance * momentum + moments.variance * (1 - momentum), node.Input(4)));
    mean = moments.mean;
    variance = moments.variance;
  }
  const Expr centred = x - Unreduce(mean, x, others);
  const Expr inverse = InverseDeviation(node, variance);
  results[0] =
      ScaleChannels(node, centred, As(node.In(1), x) * inverse, node.In(2)).Reshaped(input.sizes());
  return results;
}

Values MeanVarianceNormalization(Node& node) {
  const Expr x = node.In(0).Widened();
  Shape dims = node.Axes(node.Ints("axes", {0, 2, 3}), x.rank());
  if (dims.empty()) dims = Sequence(0, x.rank());
  const Moments moments(x, dims);
  const Expr deviation = Sqrt(moments.variance) + node.Float("epsilon", 1e-9);
  return {As(moments.centred / Unreduce(deviation, x, dims), node.Input(0))};
}

Values LpNormalization(Node& node) {
  const Expr input = node.In(0).Widened();
  const int64_t axis = node.Axis(node.Int("axis", -1), input.rank()), p = node.Int("p", 2);
  if (p != 1 && p != 2) return node.Invalid("needs a p of 1 or 2");
  const Expr x = input * Unreduce(SafeScale(input, axis), input, axis);
  const Expr norm = Unreduce(p == 1 ? Sum(Abs(x), axis) : Sqrt(Sum(x * x, axis)), x, axis);
  return {As(Select(Equal(norm, 0), 0, x / norm), node.Input(0))};
}

Values Lrn(Node& node) {
  const Expr x = node.In(0).Widened();
  const int64_t size = node.Int("size");
  if (x.rank() < 2 || size < 1) return node.Invalid("needs channels, and a positive size");
  const Shape ones(x.rank(), 1), none(x.rank(), 0);
  const Expr squares = x.With(node.ReduceWindow<graph::AddOp>(
      x * x, Replaced(ones, 1, size),
      {ones, ones, Replaced(none, 1, (size - 1) / 2), Replaced(none, 1, size / 2)}));
  const Expr level = squares * (node.Float("alpha", 1e-4) / size) + node.Float("bias", 1);
  return {As(x / Pow(level, node.Float("beta", 0.75)), node.Input(0))};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", 5, BatchNormalization},
    {"GroupNormalization", 3, GroupNormalization},
    {"Hardmax", 1, AlongAxis<Hardmax>},
    {"InstanceNormalization", 3, InstanceNormalization},
    {"LRN", 1, Lrn},
    {"LayerNormalization", 2, LayerNormalization},
    {"LogSoftmax", 1, AlongAxis<LogSoftmax>},
    {"LpNormalization", 1, LpNormalization},
    {"MeanVarianceNormalization", 1, MeanVarianceNormalization},
    {"RMSNormalization", 2, RmsNormalization},
    {"SimplifiedLayerNormalization", 2, RmsNormalization},  // ONNX Runtime's name.
    {"Softmax", 1, AlongAxis<Softmax>},
};

}  // namespace

Operators NormalisationOperators() { return kOperators; }

}  // namespace modelc::onnx
