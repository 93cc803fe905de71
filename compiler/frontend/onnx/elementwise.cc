// Arithmetic, comparisons and casts.

#include <cmath>

#include "compiler/expand/special.h"
#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace): the tables name most of its ops.

template <typename Op>
Values Unary(Node& node) {
  return {node.Unary<Op>(node.Input(0))};
}

// Integers are rounded already.
template <typename Op>
Values Rounding(Node& node) {
  return IsFloat(node.Input(0)) ? Unary<Op>(node) : Values{node.Input(0)};
}

template <typename Op>
Values Binary(Node& node) {
  return {node.Binary<Op>(node.Input(0), node.Input(1))};
}

template <typename Op>
Values Variadic(Node& node) {
  const Values inputs = node.AllInputs();
  Value result = inputs[0];
  for (Value input : llvm::drop_begin(inputs)) result = node.Binary<Op>(result, input);
  return {result};
}

template <Predicate kPredicate>
Values Comparison(Node& node) {
  return {node.Compare(kPredicate, node.Input(0), node.Input(1))};
}

// A function that is no primitive, which f16 and bf16 take in f32.
template <Expr (*kFunction)(Expr)>
Values Special(Node& node) {
  if (!IsFloat(node.Input(0))) return node.Invalid("needs floats");
  return {As(kFunction(node.In(0).Widened()), node.Input(0))};
}

bool IsPartOfSpectrum(Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (mlir::isa_and_present<GatherOp, SliceOp, TransposeOp, ReshapeOp, ConcatOp, ConvertOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return mlir::isa_and_present<FftOp>(op);
}

// ONNX has no atan2, so exporters write the phase of a spectrum as Atan(imaginary / real). Whether
// a coefficient comes out as exactly 0 depends on how the transform rounds, and that must not
// decide between a number and NaN. Its phase is 0, as atan2 has it.
Values ArcTangent(Node& node) {
  auto quotient = node.Input(0).getDefiningOp<DivOp>();
  if (!quotient || !llvm::all_of(quotient->getOperands(), IsPartOfSpectrum))
    return Special<expand::Atan>(node);
  const Expr is_zero =
      Equal(node.Wrap(quotient.getLhs()), 0) & Equal(node.Wrap(quotient.getRhs()), 0);
  return node.With({Item(Select(is_zero, 0, node.In(0)))}, {}, Special<expand::Atan>);
}

Values Pow(Node& node) {
  const Value base = node.Input(0), exponent = node.Input(1);
  mlir::Type common = ElementOf(node.Widen(base));
  if (!IsFloat(base) && ElementOf(exponent) != common) {
    common = node.Element(IsFloat(exponent) ? DType::kF64 : DType::kI64);
  }
  const Value power =
      node.Binary<PowOp>(node.Convert(base, common), node.Convert(exponent, common));
  return {node.Convert(power, ElementOf(base))};
}

// Without `fmod`, the result takes the sign of the divisor.
Values Mod(Node& node) {
  const Expr divisor = node.In(1), rest = node.In(0) % divisor;
  if (node.Flag("fmod")) return {rest};
  const Expr zero = rest.is_float() ? Select(divisor < 0, -0.0, divisor.Like(0)) : rest;
  return {Select(Equal(rest, 0), zero, Select((rest < 0) ^ (divisor < 0), rest + divisor, rest))};
}

Values BitShift(Node& node) {
  const std::string direction = node.String("direction", "");
  if (direction == "LEFT") return Binary<ShlOp>(node);
  return direction == "RIGHT" ? Binary<ShrOp>(node)
                              : node.Invalid("needs a direction of LEFT or RIGHT");
}

Values IsInf(Node& node) {
  auto is = [&](double infinity, const char* attribute) {
    const Value equal = node.Compare(Predicate::kEq, node.Input(0), infinity);
    return node.Int(attribute, 1) != 0 ? equal : node.SplatLike(0, equal);
  };
  const Value negative = is(-INFINITY, "detect_negative");
  return {node.Or(negative, is(INFINITY, "detect_positive"))};
}

Values CastTo(Node& node, mlir::Type element) {
  node.Ignore("saturate");  // These two concern 8-bit floats alone.
  node.Ignore("round_mode");
  return {node.Convert(node.Input(0), element)};
}

// A bool is a byte.
Values BitCast(Node& node) {
  const Expr x = node.In(0).dtype() == DType::kBool ? node.In(0).To(DType::kU8) : node.In(0);
  const DType dtype = DTypeOf(node.OnnxElement(node.Int("to")));
  return {x.BitsAs(dtype == DType::kBool ? DType::kU8 : dtype).To(dtype)};
}

constexpr Operator kOperators[] = {
    {"Abs", 1, Unary<AbsOp>},
    {"Acos", 1, Special<expand::Acos>},
    {"Acosh", 1, Special<expand::Acosh>},
    {"Add", 2, Binary<AddOp>},
    {"And", 2, Binary<AndOp>},
    {"Asin", 1, Special<expand::Asin>},
    {"Asinh", 1, Special<expand::Asinh>},
    {"Atan", 1, ArcTangent},
    {"Atanh", 1, Special<expand::Atanh>},
    {"BitCast", 1, BitCast},
    {"BitShift", 2, BitShift},
    {"BitwiseAnd", 2, Binary<AndOp>},
    {"BitwiseNot", 1, Unary<NotOp>},
    {"BitwiseOr", 2, Binary<OrOp>},
    {"BitwiseXor", 2, Binary<XorOp>},
    {"Cast", 1, [](Node& n) { return CastTo(n, n.OnnxElement(n.Int("to"))); }},
    {"CastLike", 2, [](Node& n) { return CastTo(n, ElementOf(n.Input(1))); }},
    {"Ceil", 1, Rounding<CeilOp>},
    {"Cos", 1, Unary<CosOp>},
    {"Cosh", 1, Special<expand::Cosh>},
    {"Div", 2, Binary<DivOp>},
    {"Equal", 2, Comparison<Predicate::kEq>},
    {"Erf", 1, Unary<ErfOp>},
    {"Exp", 1, Unary<ExpOp>},
    {"Expm1", 1, Unary<Expm1Op>},
    {"Floor", 1, Rounding<FloorOp>},
    {"Greater", 2, Comparison<Predicate::kGt>},
    {"GreaterOrEqual", 2, Comparison<Predicate::kGe>},
    {"IsInf", 1, IsInf},
    {"IsNaN", 1, [](Node& n) { return Values{n.Compare(Predicate::kNe, n.Input(0), n.Input(0))}; }},
    {"Less", 2, Comparison<Predicate::kLt>},
    {"LessOrEqual", 2, Comparison<Predicate::kLe>},
    {"Log", 1, Unary<LogOp>},
    {"Log1p", 1, Unary<Log1pOp>},
    {"Max", 1, Variadic<MaxOp>},
    {"Mean", 1, [](Node& n) { return Values{n.Div(Variadic<AddOp>(n)[0], n.AllInputs().size())}; }},
    {"Min", 1, Variadic<MinOp>},
    {"Mod", 2, Mod},
    {"Mul", 2, Binary<MulOp>},
    {"Neg", 1, Unary<NegOp>},
    {"Not", 1, Unary<NotOp>},
    {"Or", 2, Binary<OrOp>},
    {"Pow", 2, Pow},
    {"Reciprocal", 1, [](Node& n) { return Values{n.Div(1.0, n.Input(0))}; }},
    {"Round", 1, Rounding<RoundOp>},
    {"Sign", 1, Unary<SignOp>},
    {"Sin", 1, Unary<SinOp>},
    {"Sinh", 1, Special<expand::Sinh>},
    {"Sqrt", 1, Unary<SqrtOp>},
    {"Sub", 2, Binary<SubOp>},
    {"Sum", 1, Variadic<AddOp>},
    {"Tan", 1, Special<expand::Tan>},
    {"Where", 3, [](Node& n) { return Values{n.Select(n.Input(0), n.Input(1), n.Input(2))}; }},
    {"Xor", 2, Binary<XorOp>},
};

}  // namespace

Operators ElementwiseOperators() { return kOperators; }

}  // namespace modelc::onnx
