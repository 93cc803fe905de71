// A graph value with C++ operators, so that an expansion reads like its formula.

#ifndef MODELC_COMPILER_EXPAND_EXPR_H_
#define MODELC_COMPILER_EXPAND_EXPR_H_

#include <concepts>

#include "compiler/constants.h"
#include "dialects/graph/builder.h"

namespace modelc::expand {

using graph::Builder;
using graph::Shape;
using graph::ShapeRef;

struct Expr {
  operator mlir::Value() const { return value; }  // NOLINT(google-explicit-constructor)

  // Another value of the same builder.
  Expr With(mlir::Value other) const { return {builder, other}; }
  Expr Like(double number) const { return With(builder->SplatLike(number, value)); }
  Expr Like(std::integral auto number) const {
    return is_float() ? Like(static_cast<double>(number))
                      : With(builder->IntegerLike(number, value));
  }
  Expr Like(Size size) const {
    if (size.is_fixed()) return Like(size.fixed());
    return With(builder->BroadcastTo(With(builder->SizeValue(size)).To(dtype()), sizes()));
  }
  Expr Like(Expr other) const { return other; }

  SizesRef sizes() const { return graph::SizesOf(value); }
  // It throws SizeError if a size is open.
  ShapeRef shape() const { return graph::ShapeOf(value); }
  int64_t rank() const { return graph::RankOf(value); }
  DType dtype() const { return DTypeOf(value); }
  bool is_float() const { return graph::IsFloat(value); }
  int bits() const { return graph::ElementOf(value).getIntOrFloatBitWidth(); }

  Expr To(DType dtype) const {
    return With(builder->Convert(value, ElementType(value.getContext(), dtype)));
  }
  Expr BitsAs(DType dtype) const {
    return With(builder->Bitcast(value, ElementType(value.getContext(), dtype)));
  }
  Expr Widened() const { return With(builder->Widen(value)); }
  Expr Reshaped(SizesRef shape) const { return With(builder->Reshape(value, shape)); }
  Expr Sliced(int64_t dim, Size start, Size size) const {
    return With(builder->SliceDim(value, dim, start, size));
  }

  Builder* builder = nullptr;
  mlir::Value value;
};

template <typename T>
concept Numeric = std::is_arithmetic_v<T> || std::same_as<T, Size>;

// The first of the operands that is an Expr. A number takes its type.
inline Expr Lead(Expr a, const auto&) { return a; }
Expr Lead(Numeric auto, Expr b) { return b; }

template <typename T>
concept Operand = std::same_as<T, Expr> || Numeric<T>;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MODELC_UNARY(name, Op) \
  inline Expr name(Expr x) { return x.With(x.builder->Unary<graph::Op>(x)); }
#define MODELC_FUNCTION(name, ...)                                 \
  template <Operand A, Operand B>                                  \
    requires std::same_as<A, Expr> || std::same_as<B, Expr>        \
  Expr name(A first, B second) {                                   \
    const Expr lead = Lead(first, second);                         \
    const mlir::Value a = lead.Like(first), b = lead.Like(second); \
    return lead.With(lead.builder->__VA_ARGS__);                   \
  }
#define MODELC_BINARY(name, Op) MODELC_FUNCTION(name, Binary<graph::Op>(a, b))
#define MODELC_COMPARE(name, kCase) MODELC_FUNCTION(name, Compare(graph::Predicate::kCase, a, b))
// clang-format off
MODELC_UNARY(operator-, NegOp) MODELC_UNARY(operator~, NotOp) MODELC_UNARY(Abs, AbsOp)
MODELC_UNARY(Sign, SignOp) MODELC_UNARY(Floor, FloorOp) MODELC_UNARY(Ceil, CeilOp)
MODELC_UNARY(RoundEven, RoundOp) MODELC_UNARY(Sqrt, SqrtOp) MODELC_UNARY(Exp, ExpOp)
MODELC_UNARY(Expm1, Expm1Op) MODELC_UNARY(Log, LogOp) MODELC_UNARY(Log1p, Log1pOp)
MODELC_UNARY(Tanh, TanhOp) MODELC_UNARY(Logistic, LogisticOp) MODELC_UNARY(Erf, ErfOp)
MODELC_UNARY(Sin, SinOp) MODELC_UNARY(Cos, CosOp)
MODELC_BINARY(operator+, AddOp) MODELC_BINARY(operator-, SubOp) MODELC_BINARY(operator*, MulOp)
MODELC_BINARY(operator/, DivOp) MODELC_BINARY(operator%, RemOp) MODELC_BINARY(Pow, PowOp)
MODELC_BINARY(Max, MaxOp) MODELC_BINARY(Min, MinOp) MODELC_BINARY(operator&, AndOp)
MODELC_BINARY(operator|, OrOp) MODELC_BINARY(operator^, XorOp) MODELC_BINARY(operator<<, ShlOp)
MODELC_BINARY(operator>>, ShrOp)
MODELC_COMPARE(Equal, kEq) MODELC_COMPARE(NotEqual, kNe) MODELC_COMPARE(operator<, kLt)
MODELC_COMPARE(operator<=, kLe) MODELC_COMPARE(operator>, kGt) MODELC_COMPARE(operator>=, kGe)
#undef MODELC_COMPARE
#undef MODELC_BINARY
#undef MODELC_FUNCTION
#undef MODELC_UNARY
// NOLINTEND(bugprone-macro-parentheses)

template <Operand A, Operand B>
Expr Select(Expr condition, A yes, B no) {
  // clang-format on
  const Expr lead = Lead(yes, no);
  const mlir::Value a = lead.Like(yes), b = lead.Like(no);
  return lead.With(lead.builder->Select(condition, a, b));
}

inline Expr IsNan(Expr x) { return NotEqual(x, x); }

// Each element's index along `dim`.
inline Expr Iota(Builder& builder, DType dtype, SizesRef shape, int64_t dim) {
  return {&builder,
          builder.Iota(ElementType(builder.op_builder().getContext(), dtype), shape, dim)};
}

// Tensors of one shape, side by side along a new dimension.
inline Expr Stack(llvm::ArrayRef<Expr> parts, int64_t dim) {
  const auto values = llvm::map_to_vector(parts, [&](Expr part) {
    const SizesRef from = parts[0].sizes();
    const Expr fitted = part.With(part.builder->Fit(part, from));
    return fitted.Reshaped(graph::Join(from.take_front(dim), 1, from.drop_front(dim))).value;
  });
  return parts[0].With(parts[0].builder->Concat(values, dim));
}

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_EXPR_H_
