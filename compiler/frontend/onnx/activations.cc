// Activation functions. f16 and bf16 take all their steps in f32.

#include <numbers>

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

template <Expr (*kFunction)(Node&, Expr)>
Values Activation(Node& node) {
  return {As(kFunction(node, node.In(0).Widened()), node.Input(0))};
}

Expr IfNegative(Expr x, Expr negative) { return Select(x < 0, negative, x); }
Expr Ramp(Expr x, double slope, double offset) { return Min(Max(x * slope + offset, 0), 1); }

Expr LeakyRelu(Node& node, Expr x) { return IfNegative(x, x * node.Float("alpha", 0.01)); }
Expr Elu(Node& node, Expr x) { return IfNegative(x, Expm1(x) * node.Float("alpha", 1)); }
Expr Softplus(Node&, Expr x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }
Expr Softsign(Node&, Expr x) { return x / (Abs(x) + 1); }
Expr Mish(Node& node, Expr x) { return x * Tanh(Softplus(node, x)); }
Expr Swish(Node& node, Expr x) { return x * Logistic(x * node.Float("alpha", 1)); }
Expr HardSwish(Node&, Expr x) { return x * Ramp(x, 1.0 / 6, 0.5); }
Expr ThresholdedRelu(Node& node, Expr x) { return Select(x > node.Float("alpha", 1), x, 0); }

Expr Celu(Node& node, Expr x) {
  const double alpha = node.Float("alpha", 1);
  return Max(x, 0) + Min(Expm1(x / alpha) * alpha, 0);
}

Expr Selu(Node& node, Expr x) {
  const Expr negative = Expm1(x) * node.Float("alpha", 1.6732632423543772);
  return IfNegative(x, negative) * node.Float("gamma", 1.0507009873554805);
}

Expr HardSigmoid(Node& node, Expr x) {
  return Ramp(x, node.Float("alpha", 0.2), node.Float("beta", 0.5));
}

Expr Shrink(Node& node, Expr x) {
  const double bias = node.Float("bias", 0), limit = node.Float("lambd", 0.5);
  if (!x.is_float()) x = x.To(DType::kF64);
  return Select(x < -limit, x + bias, Select(x > limit, x - bias, 0));
}

Expr Gelu(Node& node, Expr x) {
  const Expr step = node.Choice("approximate", {"none", "tanh"}) == "tanh"
                        ? Tanh(x * (x * x * 0.044715 + 1) * std::sqrt(2 / std::numbers::pi))
                        : Erf(x * (std::numbers::sqrt2 / 2));
  return x * 0.5 * (step + 1);
}

// The function of the first input, times the second.
template <Expr (*kFunction)(Node&, Expr)>
Values Gated(Node& node) {
  if (!node.ExpectEqual(node.In(0).sizes(), node.In(1).sizes(), "needs two inputs of one shape"))
    return {};
  return {As(kFunction(node, node.In(0).Widened()) * node.In(1).Widened(), node.Input(0))};
}

Values Clip(Node& node) {
  Expr x = node.In(0);
  if (node.Has("min")) x = Max(x, node.Float("min", 0));
  if (node.Has("max")) x = Min(x, node.Float("max", 0));
  if (node.Input(1)) x = Max(x, node.In(1));
  if (node.Input(2)) x = Min(x, node.In(2));
  return {x};
}

constexpr Operator kOperators[] = {
    {"Celu", 1, Activation<Celu>},
    {"Clip", 1, Clip},
    {"Elu", 1, Activation<Elu>},
    {"GeGLU", 2, Gated<Gelu>},
    {"Gelu", 1, Activation<Gelu>},
    {"HardSigmoid", 1, Activation<HardSigmoid>},
    {"HardSwish", 1, Activation<HardSwish>},
    {"LeakyRelu", 1, Activation<LeakyRelu>},
    {"Mish", 1, Activation<Mish>},
    {"PRelu", 2, [](Node& n) { return Values{IfNegative(n.In(0), n.In(0) * n.In(1))}; }},
    {"Relu", 1, [](Node& n) { return Values{Max(n.In(0), 0)}; }},
    {"Selu", 1, Activation<Selu>},
    {"Shrink", 1, Activation<Shrink>},
    {"Sigmoid", 1, [](Node& n) { return Values{Logistic(n.In(0))}; }},
    {"Softplus", 1, Activation<Softplus>},
    {"Softsign", 1, Activation<Softsign>},
    {"SwiGLU", 2, Gated<Swish>},
    {"Swish", 1, Activation<Swish>},
    {"Tanh", 1, [](Node& n) { return Values{Tanh(n.In(0))}; }},
    {"ThresholdedRelu", 1, Activation<ThresholdedRelu>},
};

}  // namespace

Operators ActivationOperators() { return kOperators; }

}  // namespace modelc::onnx
