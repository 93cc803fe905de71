#include "compiler/passes/attention/monomial.h"

#include "compiler/constants.h"

namespace modelc::attention {
namespace {

using Kind = Monomial::Factor::Kind;
using mlir::Value;

// Multiplies the monomial by a tensor or by its inverse, as `exponent` is 1 or -1. After `budget`
// ops, whatever is left counts as a factor.
void Expand(const Access& whole, int exponent, int& budget, Monomial& monomial) {
  const Access access = BehindConversions(whole);
  const std::optional<HostTensor> splat = SplatOf(access.value);
  if (splat && std::isnormal(splat->DoubleAt(0))) {
    monomial.coefficient *= std::pow(splat->DoubleAt(0), exponent);
    return;
  }
  mlir::Operation* op = --budget < 0 ? nullptr : access.value.getDefiningOp();
  auto operand = [&](int number) { return Access{op->getOperand(number), access.point}; };
  auto is_zero = [&](int number) { return IsSplatOf(op->getOperand(number), 0); };

  if (mlir::isa_and_present<graph::MulOp, graph::DivOp>(op)) {
    Expand(operand(0), exponent, budget, monomial);
    Expand(operand(1), mlir::isa<graph::MulOp>(op) ? exponent : -exponent, budget, monomial);
  } else if (mlir::isa_and_present<graph::NegOp>(op)) {
    monomial.coefficient = -monomial.coefficient;
    Expand(operand(0), exponent, budget, monomial);
  } else if (mlir::isa_and_present<graph::SelectOp>(op) && exponent > 0 &&
             (is_zero(1) || is_zero(2))) {
    monomial.MultiplyBy({BehindMoves(operand(0)), is_zero(2) ? Kind::kIfTrue : Kind::kIfFalse});
    Expand(operand(is_zero(2) ? 1 : 2), exponent, budget, monomial);
  } else {
    monomial.MultiplyBy({access, Kind::kNumber, exponent});
  }
}

}  // namespace

Monomial Monomial::Of(const Access& access) {
  Monomial monomial;
  int budget = 32;
  Expand(access, 1, budget, monomial);
  return monomial;
}

int Monomial::ExponentOf(const Access& base) const {
  const auto* found = llvm::find_if(factors, [&](const Factor& own) { return own.base == base; });
  return found == factors.end() ? 0 : found->exponent;
}

void Monomial::MultiplyBy(const Factor& factor) {
  auto* same = llvm::find_if(factors, [&](const Factor& own) {
    return own.base == factor.base && own.kind == factor.kind;
  });
  if (same == factors.end()) return factors.push_back(factor);
  same->exponent += factor.exponent;
  if (same->exponent == 0) factors.erase(same);
}

void Monomial::DivideBy(const Monomial& divisor) {
  coefficient /= divisor.coefficient;
  for (const Factor& factor : divisor.factors)
    MultiplyBy({factor.base, factor.kind, -factor.exponent});
}

Value Monomial::Build(graph::Builder& builder, PointRef variables) const {
  const mlir::Type f32 = builder.op_builder().getF32Type();
  Value product = builder.Splat(coefficient, f32, SizesOf(variables));
  for (const Factor& factor : factors) {
    if (factor.kind != Kind::kNumber) continue;
    const Value base = builder.Convert(Arrange(builder, factor.base, variables), f32);
    for (int i = 0; i < std::abs(factor.exponent); ++i)
      product = factor.exponent > 0 ? builder.Mul(product, base) : builder.Div(product, base);
  }
  for (const Factor& factor : factors) {
    if (factor.kind == Kind::kNumber) continue;
    const Value condition = Arrange(builder, factor.base, variables);
    const Value zeros = builder.SplatLike(0, product);
    product = factor.kind == Kind::kIfTrue ? builder.Select(condition, product, zeros)
                                           : builder.Select(condition, zeros, product);
  }
  return product;
}

}  // namespace modelc::attention
