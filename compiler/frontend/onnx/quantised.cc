// Quantised operators. Their products are i32 contractions of integers less their zero points,
// which the compiler narrows again. All else goes through floats, and fusion keeps those in
// registers.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// A scale or a zero point: one for all elements, one for each place along `dim`, or a tensor that
// broadcasts.
Expr Spread(Expr parameter, Value like, int64_t dim) {
  if (ElementCount(parameter) == 1) return parameter.Reshaped({});
  return parameter.rank() == 1 ? Along(parameter, like, dim < 0 ? dim + RankOf(like) : dim)
                               : parameter;
}

// `zero` may be null.
Expr Centred(Expr integers, Expr zero, int64_t dim = -1) {
  const Expr wide = integers.To(DType::kI32);
  return zero.value ? wide - Spread(zero.To(DType::kI32), wide, dim) : wide;
}

// The conversion saturates.
Expr Rounded(Expr steps, Expr zero, DType dtype) {
  const Expr whole = RoundEven(steps.Widened());
  return (zero.value ? whole + As(ElementCount(zero) == 1 ? zero.Reshaped({}) : zero, whole)
                     : whole)
      .To(dtype);
}

// These take the inputs from `first` on: the integers, if any, their scale and their zero point.
Expr Real(Node& node, size_t first) {
  if (!node.Input(first) || !node.Input(first + 1)) {
    node.Invalid("lacks an input");
    return node.Number(0, DType::kF32);
  }
  return Centred(node.In(first), node.In(first + 2)).To(DType::kF32) *
         node.Scalar(first + 1, node.Element(DType::kF32));
}

Values Requantised(Node& node, Expr real, size_t first, Value like) {
  if (!node.Input(first)) return node.Invalid("lacks the scale of its result");
  const Expr zero = node.In(first + 1);
  return {
      Rounded(real / node.Scalar(first, ElementOf(real)), zero, DTypeOf(zero.value ? zero : like))};
}

// Input 1 or 2 of QuantizeLinear and DequantizeLinear, for each element of input 0.
Expr Parameter(Node& node, size_t input) {
  const Expr x = node.In(0), parameter = node.In(input);
  const int64_t block = node.Int("block_size", 0), given_axis = node.Int("axis", 1);
  if (!parameter.value) return parameter;
  if (ElementCount(parameter) == 1) return parameter.Reshaped({});
  const int64_t axis = node.Axis(given_axis, x.rank());
  if (block <= 0 || !node.ok()) return Along(parameter, x, axis);
  node.ExpectEqual(
      parameter.sizes(),
      Replaced(x.sizes(), axis, CeilDiv(x.sizes()[axis], std::min(block, graph::kMaxElements))),
      "has a scale or a zero point that does not fit its blocks");
  return Take(parameter, axis, expand::Iota(node, DType::kI64, x.sizes()[axis], 0) / block);
}

Values QuantizeLinear(Node& node) {
  node.Ignore("saturate");  // It concerns 8-bit floats alone.
  const DType dtype = DTypeOf(node.ElementOr(
      "output_dtype", node.Input(2) ? ElementOf(node.Input(2)) : node.Element(DType::kU8)));
  const Expr scale = Parameter(node, 1);
  const DType precision = DTypeOf(
      node.ElementOr("precision", scale.is_float() ? ElementOf(scale) : node.Element(DType::kF32)));
  return {Rounded(node.In(0).To(precision) / scale.To(precision), Parameter(node, 2), dtype)};
}

Values DequantizeLinear(Node& node) {
  const Expr x = node.In(0), scale = Parameter(node, 1).Widened(),
             integers = Centred(x, Parameter(node, 2));
  Item result = node.Convert(As(integers, scale) * scale,
                             node.ElementOr("output_dtype", ElementOf(node.Input(1))));
  if (node.ok() && x.bits() == 8 && node.Int("block_size", 0) == 0) {
    const bool is_scalar = scale.rank() == 0;
    result.quantised = {integers, is_scalar ? scale : node.In(1),
                        is_scalar ? 0 : node.Axis(node.Int("axis", 1), x.rank())};
  }
  return node.Give({result});
}

// The range of the input, widened to hold 0, becomes that of u8.
Values DynamicQuantizeLinear(Node& node) {
  const Expr x = node.In(0);
  const Shape dims = Sequence(0, x.rank());
  const Expr least = Min(Reduced<graph::MinOp>(x, dims), 0),
             most = Max(Reduced<graph::MaxOp>(x, dims), 0);
  const Expr scale = Select(Equal(most, least), 1, (most - least) / 255);
  const Expr zero = Rounded(-least / scale, {}, DType::kU8);
  return {Rounded(x / scale, zero, DType::kU8), scale, zero};
}

// The first factor's parameters are by row, and the second's by column.
Expr IntegerProduct(Node& node, Expr a, Expr a_zero, Expr b, Expr b_zero) {
  return Apply(node, "MatMul", {Centred(a, a_zero, -2), Centred(b, b_zero, -1)});
}

Expr Scaled(Expr sums, Expr a_scale, Expr b_scale, int64_t b_dim = -1) {
  const Expr real = sums.To(DType::kF32);
  return real * (Spread(As(a_scale, real), real, -2) * Spread(As(b_scale, real), real, b_dim));
}

Values QLinearMatMul(Node& node) {
  const Expr sums = IntegerProduct(node, node.In(0), node.In(2), node.In(3), node.In(5));
  return Requantised(node, Scaled(sums, node.In(1), node.In(4)), 6, node.Input(0));
}

Values QLinearConv(Node& node) {
  const Expr sums =
      Apply(node, "Conv",
            {Centred(node.In(0), node.In(2)), Centred(node.In(3), node.In(5), 0), node.Input(8)});
  return Requantised(node, Scaled(sums, node.In(1), node.In(4), 1), 6, node.Input(0));
}

Values MatMulIntegerToFloat(Node& node) {
  const Expr sums = IntegerProduct(node, node.In(0), node.In(4), node.In(1), node.In(5));
  const Expr y = Scaled(sums, node.In(2), node.In(3));
  return {As(node.Input(6) ? y + As(node.In(6), y) : y, node.Input(2))};
}

Values DynamicQuantizeMatMul(Node& node) {
  const Values a = DynamicQuantizeLinear(node);
  return node.With({a[0], node.Input(1), a[1], node.Input(2), a[2], node.Input(3), node.Input(4)},
                   {}, MatMulIntegerToFloat);
}

Values QGemm(Node& node) {
  if (!node.Input(3) || !node.Input(4)) return node.Invalid("lacks its weights");
  const Expr b = Centred(node.In(3), node.In(5), node.Flag("transB") ? 0 : 1);
  const Expr sums =
      Apply(node, "Gemm", {Centred(node.In(0), node.In(2)), b, node.Input(6)}, {{"alpha", 1.0}});
  const Expr y = Scaled(sums, node.In(1), node.In(4)) * node.Float("alpha", 1);
  return node.Input(7) ? Requantised(node, y, 7, node.Input(0)) : Values{y};
}

// The lowest bits of a byte come first.
Expr Unpacked(Expr bytes, int64_t rows, int64_t bits) {
  const Sizes shape = {rows, ElementCount(bytes) / rows, 8 / bits};
  const Expr spread =
      bytes.With(bytes.builder->Broadcast(bytes.Reshaped({rows, shape[1]}), shape, {0, 1}));
  const Expr shift = expand::Iota(*bytes.builder, DType::kU8, shape, 2) * bits;
  return ((spread >> shift) & ((1 << bits) - 1)).Reshaped({rows, shape[1] * shape[2]});
}

// Weights of a few bits, with a scale for each block along the depth.
Values MatMulNBits(Node& node) {
  node.Ignore("accuracy_level");  // It only allows less accuracy.
  node.RequireDefault("weight_prepacked", 0);
  const int64_t columns = node.Int("N"), depth = node.Int("K"), bits = node.Int("bits", 4),
                block = node.Int("block_size");
  if (node.Input(4) || (bits != 2 && bits != 4 && bits != 8))
    return node.Unsupported("g_idx, or bits other than 2, 4 and 8");
  if (columns < 1 || depth < 1 || block < 1)
    return node.Invalid("needs a positive N, K and block_size");
  const Shape blocks = {columns, llvm::divideCeilSigned(depth, block), 1};
  const Expr scales = node.In(2).Widened().Reshaped(blocks), given = node.In(3);
  const Expr zeros = !given.value       ? scales.Like(1 << (bits - 1))
                     : given.is_float() ? given
                                        : Unpacked(given, columns, bits).Sliced(1, 0, blocks[1]);
  const Expr steps =
      As(Unpacked(node.In(1), columns, bits), scales).Reshaped(Replaced(blocks, 2, block));
  const Expr weights = ((steps - As(zeros, scales).Reshaped(blocks)) * scales)
                           .Reshaped({columns, graph::BoundedProduct({blocks[1], block})});
  const Expr y = Apply(
      node, "MatMul", {node.Input(0), As(Moved(weights.Sliced(1, 0, depth), 1, 0), node.Input(0))});
  return {node.Input(5) ? y + node.In(5) : y};
}

// ONNX Runtime's QLinear operators each wrap a standard one, whose name follows this prefix.
template <size_t kOperands>
Values Wrapping(Node& node, std::string_view name) {
  Values operands;
  for (size_t i = 0; i < kOperands; ++i) operands.push_back(Real(node, 3 * i));
  const int64_t channels = node.Flag("channels_last") ? RankOf(operands[0]) - 1 : 1;
  if (channels > 1) operands[0] = Moved(node.Wrap(operands[0]), channels, 1);
  const Expr y = Apply(node, name, operands);
  return Requantised(node, channels > 1 ? Moved(y, 1, channels) : y, 3 * kOperands, node.Input(0));
}

Values QLinearSoftmax(Node& node) {
  const Expr x = Real(node, 0);
  const int64_t axis = node.Axis(node.Int("axis", -1), x.rank());
  return Requantised(node, Softmax(x, Sequence(axis, node.Int("opset") < 13 ? x.rank() : axis + 1)),
                     3, node.Input(0));
}

Values QLinearConcat(Node& node) {
  Values parts;
  for (size_t first = 2; first < node.items().size(); first += 3)
    parts.push_back(Real(node, first));
  return Requantised(node, Apply(node, "Concat", parts), 0, node.Input(2));
}

Values QLinearWhere(Node& node) {
  return Requantised(node, Select(node.In(0), Real(node, 1), Real(node, 4)), 7, node.Input(1));
}

// Inputs 2 to 6 are quantised, with their scales from input 8 on, and their zero points from 13.
Values QEmbedLayerNormalization(Node& node) {
  Items inputs;
  for (size_t i = 0; i < 8; ++i) {
    const bool is_quantised = i >= 2 && i <= 6 && node.Input(i) && node.Input(i + 6);
    inputs.emplace_back(is_quantised ? Apply(node, "DequantizeLinear",
                                             {node.Input(i), node.Input(i + 6), node.Input(i + 11)})
                                     : node.In(i));
  }
  return node.With(inputs, {}, FindOperator("com.microsoft.EmbedLayerNormalization")->expand);
}

// Only the weights stay quantised. They are stored transposed.
Values DynamicQuantizeLstm(Node& node) {
  Items inputs;
  for (size_t i = 0; i < 8; ++i) inputs.push_back(node.ItemAt(i));
  for (size_t i : {1, 2}) {
    if (!node.HasRanks({3, 3, 3}) || !node.Input(6 + 2 * i) || !node.Input(7 + 2 * i))
      return node.Invalid("lacks its scales");
    auto spread = [&](Expr parameter) {
      return parameter.With(
          node.Broadcast(parameter, node.In(i).sizes(),
                         parameter.rank() == 2 ? Shape{0, 2} : Shape(parameter.rank(), 0)));
    };
    const Expr scales = spread(node.In(6 + 2 * i));
    inputs[i] =
        Moved(As(Centred(node.In(i), spread(node.In(7 + 2 * i))), scales) * scales, 2, 1).value;
  }
  return node.With(inputs, {}, FindOperator("LSTM")->expand);
}

constexpr Operator kOperators[] = {
    {"ConvInteger", 2,
     [](Node& n) {
       return Values{Apply(n, "Conv", {Centred(n.In(0), n.In(2)), Centred(n.In(1), n.In(3), 0)})};
     }},
    {"DequantizeLinear", 2, DequantizeLinear},
    {"DynamicQuantizeLinear", 1, DynamicQuantizeLinear},
    {"MatMulInteger", 2,
     [](Node& n) { return Values{IntegerProduct(n, n.In(0), n.In(2), n.In(1), n.In(3))}; }},
    {"QLinearConv", 8, QLinearConv},
    {"QLinearMatMul", 8, QLinearMatMul},
    {"QuantizeLinear", 2, QuantizeLinear},
    {"com.microsoft.DequantizeLinear", 2, DequantizeLinear},
    {"com.microsoft.DynamicQuantizeLSTM", 3, DynamicQuantizeLstm},
    {"com.microsoft.DynamicQuantizeMatMul", 3, DynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", 4, MatMulIntegerToFloat},
    {"com.microsoft.MatMulNBits", 3, MatMulNBits},
    {"com.microsoft.QEmbedLayerNormalization", 1, QEmbedLayerNormalization},
    {"com.microsoft.QGemm", 2, QGemm},
    {"com.microsoft.QLinearAdd", 2, [](Node& n) { return Wrapping<2>(n, "Add"); }},
    {"com.microsoft.QLinearAveragePool", 2, [](Node& n) { return Wrapping<1>(n, "AveragePool"); }},
    {"com.microsoft.QLinearConcat", 3, QLinearConcat},
    {"com.microsoft.QLinearGlobalAveragePool", 2,
     [](Node& n) { return Wrapping<1>(n, "GlobalAveragePool"); }},
    {"com.microsoft.QLinearLeakyRelu", 2, [](Node& n) { return Wrapping<1>(n, "LeakyRelu"); }},
    {"com.microsoft.QLinearMul", 2, [](Node& n) { return Wrapping<2>(n, "Mul"); }},
    {"com.microsoft.QLinearSigmoid", 2, [](Node& n) { return Wrapping<1>(n, "Sigmoid"); }},
    {"com.microsoft.QLinearSoftmax", 2, QLinearSoftmax},
    {"com.microsoft.QLinearWhere", 2, QLinearWhere},
    {"com.microsoft.QuantizeLinear", 2, QuantizeLinear},
};

}  // namespace

Operators QuantisedOperators() { return kOperators; }

}  // namespace modelc::onnx
