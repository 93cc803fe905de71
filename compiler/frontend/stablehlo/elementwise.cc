// The element-wise ops of stablehlo and chlo.

#include <cmath>
#include <numbers>

#include "compiler/expand/bits.h"
#include "compiler/expand/exact.h"
#include "compiler/expand/special.h"
#include "compiler/frontend/stablehlo/accuracy.h"
#include "compiler/frontend/stablehlo/op.h"
#include "llvm/ADT/StringSwitch.h"

namespace modelc::stablehlo {
namespace {

namespace complex = expand::complex;
namespace real = expand;
using graph::Predicate;
using RealFunction = Expr (*)(Expr);
using ComplexFunction = Tensor (*)(const Tensor&);

// f16 and bf16 take all of an expansion in f32, and round once.
template <RealFunction kReal, ComplexFunction kComplex = nullptr>
Values Function(Op& op) {
  const bool needs_f64 = NeedsF64ForAccuracy(op);
  if constexpr (kComplex != nullptr) {
    if (op.Operand(0).is_complex()) return kComplex(op.Operand(0)).parts();
  }
  const Expr x = op.Real(0);
  return {kReal(needs_f64 ? x.To(DType::kF64) : x.Widened()).To(op.ResultDType())};
}

template <Expr (*kReal)(Expr, Expr), Tensor (*kComplex)(const Tensor&, const Tensor&) = nullptr>
Values BinaryFunction(Op& op) {
  if constexpr (kComplex != nullptr) {
    if (op.Operand(0).is_complex())
      return kComplex(op.Operand(0), op.Operand(1).Complexified()).parts();
  }
  const Expr a = op.Real(0).Widened(), b = op.Real(1).Widened();
  return {kReal(a, b).To(op.ResultDType())};
}

template <typename GraphOp>
Values Primitive(Op& op) {
  return {op.builder.Binary<GraphOp>(op.Real(0), op.Real(1))};
}

bool HasBools(Op& op) { return op.Operand(0).re.dtype() == DType::kBool; }
Values Add(Op& op) {
  return HasBools(op) ? Primitive<graph::OrOp>(op) : (op.Operand(0) + op.Operand(1)).parts();
}
Values Multiply(Op& op) {
  return HasBools(op) ? Primitive<graph::AndOp>(op) : (op.Operand(0) * op.Operand(1)).parts();
}

Expr Rsqrt(Expr x) { return 1 / Sqrt(x); }
Tensor ComplexRsqrt(const Tensor& z) { return Tensor(z.re.Like(1)) / complex::Sqrt(z); }
Tensor ComplexExp2(const Tensor& z) {
  return complex::Exp(z.Map([](Expr part) { return part * std::numbers::ln2; }));
}
Tensor ComplexLog2(const Tensor& z) {
  return complex::Log(z).Map([](Expr part) { return part * std::numbers::log2e; });
}

// Their expansions work on a float's bits.
template <RealFunction kReal, ComplexFunction kComplex>
Values OfFloats(Op& op) {
  if (!op.Operand(0).re.is_float()) return op.Invalid("needs floats");
  return Function<kReal, kComplex>(op);
}

Values Fma(Op& op) {
  if (!op.Real(0).is_float()) return op.Invalid("needs floats");
  return {FusedMultiplyAdd(op.Real(0), op.Real(1), op.Real(2))};
}

template <Expr (*kAs)(Expr)>
Values ShiftRight(Op& op) {
  const Expr value = kAs(op.Real(0));
  return {(value >> kAs(op.Real(1))).BitsAs(op.Real(0).dtype())};
}

// The high half of a product, from the products of halves where no wider type exists.
Values MultiplyHigh(Op& op) {
  const Expr a = op.Real(0), b = op.Real(1);
  const DType wide = IsUnsigned(a.dtype()) ? DType::kU64 : DType::kI64;
  if (a.bits() < 64) return {((a.To(wide) * b.To(wide)) >> a.bits()).To(a.dtype())};
  auto low = [](Expr x) { return x & 0xffffffff; };
  const Expr first = (a >> 32) * low(b) + (AsUnsigned(low(a) * low(b)) >> 32).To(wide);
  const Expr second = low(a) * (b >> 32) + low(first);
  return {(a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)};
}

Values Compare(Op& op) {
  const std::optional<Predicate> predicate =
      graph::symbolizePredicate(op.Text("comparison_direction").lower());
  if (!predicate) return op.Invalid("has no comparison direction");
  const StringRef type =
      op.Choice("compare_type", {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}, "NOTYPE");
  const Expr first = op.Operand(0).re;
  if (!first.is_float() && first.dtype() != DType::kBool &&
      type == (IsUnsigned(first.dtype()) ? "SIGNED" : "UNSIGNED")) {
    return op.Invalid("has a compare_type that is not that of its operands");
  }
  auto key = [&](size_t index) {
    return type == "TOTALORDER" ? op.Operand(index).Map(real::TotalOrderKey) : op.Operand(index);
  };
  const Tensor lhs = key(0);
  return {real::Compare(*predicate, lhs, key(1))};
}

Values Convert(Op& op) {
  const Tensor x = op.Operand(0);
  const DType dtype = op.ResultDType();
  if (op.ResultIsComplex())
    return x.Complexified().Map([&](Expr part) { return part.To(dtype); }).parts();
  return {x.is_complex() && dtype == DType::kBool ? x.re.To(dtype) | x.im.To(dtype)
                                                  : x.re.To(dtype)};
}

Values BitcastConvert(Op& op) {
  const Tensor x = op.Operand(0);
  const DType dtype = op.ResultDType();
  if (x.re.dtype() == dtype && x.is_complex() == op.ResultIsComplex()) return x.parts();
  if (op.ResultIsComplex() || x.re.dtype() == DType::kBool || dtype == DType::kBool) {
    return op.Unsupported("bools or complex numbers");
  }
  const int64_t ratio = 8 * SizeOf(dtype) / x.re.bits();
  if (ratio > 1 && (x.rank() == 0 || x.sizes().back() != ratio))
    return op.Invalid("needs a last dimension of " + llvm::Twine(ratio));
  return {real::BitcastConvert(op.Real(0), dtype)};
}

Values ReducePrecision(Op& op) {
  // The pretty form is `format = e5m10`.
  const auto [exponent_text, fraction_text] = op.Text("format").substr(1).split('m');
  int64_t exponent = op.Int("exponent_bits", 0), fraction = op.Int("mantissa_bits", -1);
  llvm::to_integer(exponent_text, exponent, 10);
  llvm::to_integer(fraction_text, fraction, 10);
  if (exponent < 1 || fraction < 0 || !op.Real(0).is_float())
    return op.Invalid("needs floats, and a format for them");
  return {real::ReducePrecision(op.Real(0), exponent, fraction)};
}

Values Map(Op& op) {
  if (op.Find("dimensions") && op.Ints("dimensions") != Sequence(0, op.Operand(0).rank()))
    return op.Invalid("needs all dimensions in order as its dimensions");
  Values results = op.translator.RunOnEach(op.source->getRegion(0), op.Parts());
  for (Value& result : results) result = op.builder.BroadcastTo(result, op.Operand(0).sizes());
  return results;
}

constexpr Expansion kOps[] = {
    {"abs", 1, Function<real::Abs, complex::Abs>},
    {"add", 2, Add},
    {"and", 2, Primitive<graph::AndOp>},
    {"atan2", 2, BinaryFunction<real::Atan2, complex::Atan2>},
    {"bitcast_convert", 1, BitcastConvert},
    {"cbrt", 1, Function<real::Cbrt, complex::Cbrt>},
    {"ceil", 1, Function<real::Ceil>},
    {"clamp", 3,
     [](Op& op) { return Min(Max(op.Operand(1), op.Operand(0)), op.Operand(2)).parts(); }},
    {"compare", 2, Compare},
    {"complex", 2, [](Op& op) { return op.builder.BroadcastTogether(op.Parts()); }},
    {"convert", 1, Convert},
    {"cosine", 1, Function<real::Cos, complex::Cos>},
    {"count_leading_zeros", 1, Function<real::CountLeadingZeros>},
    {"divide", 2, [](Op& op) { return (op.Operand(0) / op.Operand(1)).parts(); }},
    {"exp2", 1, OfFloats<real::Exp2, ComplexExp2>},
    {"exponential", 1, Function<real::Exp, complex::Exp>},
    {"exponential_minus_one", 1, Function<real::Expm1, complex::Expm1>},
    {"floor", 1, Function<real::Floor>},
    {"fma", 3, Fma},
    {"imag", 1, [](Op& op) { return Values{op.Operand(0).Complexified().im}; }},
    {"is_finite", 1, Function<real::IsFinite>},
    {"log", 1, Function<real::Log, complex::Log>},
    {"log2", 1, OfFloats<real::Log2, ComplexLog2>},
    {"log_plus_one", 1, Function<real::Log1p, complex::Log1p>},
    {"logistic", 1, Function<real::Logistic, complex::Logistic>},
    {"map", 1, Map, 1},
    {"maximum", 2, [](Op& op) { return Max(op.Operand(0), op.Operand(1)).parts(); }},
    {"minimum", 2, [](Op& op) { return Min(op.Operand(0), op.Operand(1)).parts(); }},
    {"multiply", 2, Multiply},
    {"negate", 1, [](Op& op) { return (-op.Operand(0)).parts(); }},
    {"not", 1, [](Op& op) { return Values{~op.Real(0)}; }},
    {"or", 2, Primitive<graph::OrOp>},
    {"popcnt", 1, Function<real::PopulationCount>},
    {"power", 2, BinaryFunction<real::Pow, complex::Pow>},
    {"real", 1, [](Op& op) { return Values{op.Operand(0).re}; }},
    {"reduce_precision", 1, ReducePrecision},
    {"remainder", 2, Primitive<graph::RemOp>},
    {"round_nearest_afz", 1, Function<real::RoundHalfAway>},
    {"round_nearest_even", 1, Function<real::RoundEven>},
    {"rsqrt", 1, Function<Rsqrt, ComplexRsqrt>},
    {"select", 3, [](Op& op) { return Select(op.Real(0), op.Operand(1), op.Operand(2)).parts(); }},
    {"shift_left", 2, Primitive<graph::ShlOp>},
    {"shift_right_arithmetic", 2, ShiftRight<real::AsSigned>},
    {"shift_right_logical", 2, ShiftRight<real::AsUnsigned>},
    {"sign", 1, Function<real::Sign, complex::Sign>},
    {"sine", 1, Function<real::Sin, complex::Sin>},
    {"sqrt", 1, Function<real::Sqrt, complex::Sqrt>},
    {"subtract", 2, [](Op& op) { return (op.Operand(0) - op.Operand(1)).parts(); }},
    {"tan", 1, Function<real::Tan, complex::Tan>},
    {"tanh", 1, Function<real::Tanh, complex::Tanh>},
    {"xor", 2, Primitive<graph::XorOp>},

    {"chlo.acos", 1, Function<real::Acos, complex::Acos>},
    {"chlo.acosh", 1, Function<real::Acosh, complex::Acosh>},
    {"chlo.asin", 1, Function<real::Asin, complex::Asin>},
    {"chlo.asinh", 1, Function<real::Asinh, complex::Asinh>},
    {"chlo.atan", 1, Function<real::Atan, complex::Atan>},
    {"chlo.atanh", 1, Function<real::Atanh, complex::Atanh>},
    {"chlo.bessel_i1e", 1, Function<real::BesselI1e>},
    {"chlo.conj", 1, [](Op& op) { return Conjugate(op.Operand(0)).parts(); }},
    {"chlo.constant_like", 1,
     [](Op& op) {
       return Values{op.Real(0).is_float() ? op.Real(0).Like(op.Float("value"))
                                           : op.Real(0).Like(op.Int("value"))};
     }},
    {"chlo.cosh", 1, Function<real::Cosh, complex::Cosh>},
    {"chlo.digamma", 1, Function<real::Digamma>},
    {"chlo.erf", 1, Function<real::Erf>},
    {"chlo.erf_inv", 1, Function<real::ErfInv>},
    {"chlo.erfc", 1, Function<real::Erfc>},
    {"chlo.is_inf", 1, [](Op& op) { return Values{Equal(Abs(op.Real(0)), INFINITY)}; }},
    {"chlo.is_neg_inf", 1, [](Op& op) { return Values{Equal(op.Real(0), -INFINITY)}; }},
    {"chlo.is_pos_inf", 1, [](Op& op) { return Values{Equal(op.Real(0), INFINITY)}; }},
    {"chlo.lgamma", 1, Function<real::Lgamma>},
    {"chlo.mulhi", 2, MultiplyHigh},
    {"chlo.next_after", 2, [](Op& op) { return Values{NextAfter(op.Real(0), op.Real(1))}; }},
    {"chlo.polygamma", 2, BinaryFunction<real::Polygamma>},
    {"chlo.sinh", 1, Function<real::Sinh, complex::Sinh>},
    {"chlo.square", 1, [](Op& op) { return (op.Operand(0) * op.Operand(0)).parts(); }},
    {"chlo.tan", 1, Function<real::Tan, complex::Tan>},
    {"chlo.zeta", 2, BinaryFunction<real::Zeta>},

    // How older exports spell two of those.
    {"@mhlo.erf", 1, Function<real::Erf>},
    {"@mhlo.tan", 1, Function<real::Tan, complex::Tan>},
};

}  // namespace

std::span<const Expansion> ElementwiseOps() { return kOps; }

}  // namespace modelc::stablehlo
