// The fusions that ONNX Runtime's optimizer writes into a model, taken apart again.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

Expr PlusIfGiven(Expr x, Expr bias) { return bias.value ? x + As(bias, x) : x; }

template <bool kApproximate>
Values Gelu(Node& node) {
  const Expr x = PlusIfGiven(node.In(0).Widened(), node.In(1));
  return {As(Apply(node, "Gelu", x.value, {{"approximate", kApproximate ? "tanh" : "none"}}),
             node.Input(0))};
}

Values QuickGelu(Node& node) {
  return {Apply(node, "Swish", node.Input(0), {{"alpha", node.Float("alpha", 1.702)}})};
}

Values BiasSplitGelu(Node& node) {
  if (!node.HasRanks({3, 1})) return {};
  const Expr x = node.In(0) + node.In(1);
  const Size half = x.sizes()[2] / 2;
  return {x.Sliced(2, 0, half) * Apply(node, "Gelu", x.Sliced(2, half, half).value)};
}

Node::Settings Epsilon(Node& node) { return {{"epsilon", node.Float("epsilon", 1e-12)}}; }

// Gives the result, the mean, the inverse deviation and the sum. The simplified form has a mean of
// 0.
template <bool kSimplified>
Values SkipLayerNormalization(Node& node) {
  const Expr sum =
      PlusIfGiven(node.In(0).Widened() + node.In(1).Widened(), node.In(kSimplified ? 3 : 4));
  const Items results =
      kSimplified ? ApplyAll(node, "RMSNormalization", {sum, node.Input(2)}, Epsilon(node))
                  : ApplyAll(node, "LayerNormalization", {sum, node.Input(2), node.Input(3)},
                             Epsilon(node));
  if (!node.ok()) return {};
  const Expr inverse = node.Wrap(results.back().tensor);
  return {As(node.Wrap(results[0].tensor), node.Input(0)),
          kSimplified ? inverse.Like(0).value : results[1].tensor, inverse, As(sum, node.Input(0))};
}

Values EmbedLayerNormalization(Node& node) {
  node.Ignore("mask_index_type");  // It only serves ONNX Runtime's shape inference.
  if (!node.HasRanks({2, 2, 2, 2, 2, 1, 1, 2, 2})) return {};
  if (!node.Input(2) || !node.Input(3) || !node.Input(5) || (!node.Input(4) && node.Input(1)))
    return node.Invalid("lacks its weights");
  const SizesRef shape = node.In(0).sizes();
  auto look_up = [&](size_t table, Value ids) {
    return Apply(node, "Gather", {node.Input(table), ids}).Widened();
  };
  Expr sum = look_up(2, node.Input(0)) +
             look_up(3, node.Input(8) ? node.In(8) : expand::Iota(node, DType::kI32, shape[1], 0));
  if (node.Input(1)) sum = sum + look_up(4, node.Input(1));
  const Expr y =
      Apply(node, "LayerNormalization", {sum, node.Input(5), node.Input(6)}, Epsilon(node));
  const Expr lengths = node.Input(7) ? Sum(Equal(node.In(7), 1).To(DType::kI32), 1)
                                     : node.Number(0, DType::kI32, shape[0]);
  return {As(y, node.Input(2)), lengths, As(sum, node.Input(2))};
}

Values GroupNorm(Node& node) {
  if (!node.HasRanks({4, 1, 1})) return {};
  const int64_t channels = node.Flag("channels_last", true) ? 3 : 1;
  const Expr y = Apply(node, "GroupNormalization",
                       {Moved(node.In(0), channels, 1), node.Input(1), node.Input(2)},
                       {{"num_groups", static_cast<double>(node.Int("groups"))}});
  return {Moved(node.Flag("activation") ? Apply(node, "Swish", y.value) : y, 1, channels)};
}

Values FusedMatMul(Node& node) {
  auto operand = [&](size_t input, const std::string& name) {
    Expr x = node.In(input);
    const bool moves_batch = node.Flag("transBatch" + name), transposes = node.Flag("trans" + name);
    if (x.rank() < 2) return x;
    if (moves_batch) x = Moved(x, 0, x.rank() - 2);
    return transposes ? Moved(x, x.rank() - 1, x.rank() - 2) : x;
  };
  return {Apply(node, "MatMul", {operand(0, "A"), operand(1, "B")}) * node.Float("alpha", 1)};
}

Values Activated(Node& node, Expr x, llvm::ArrayRef<double> parameters) {
  const std::string name = node.String("activation", "");
  if (name.empty()) return {x};
  const Operators known = ActivationOperators();
  const auto op = std::ranges::find(known, name, &Operator::name);
  if (op == known.end() || op->required_inputs > 1)
    return node.Unsupported("the activation '" + name + "'");
  if (name == "Clip") {
    if (parameters.size() != 2) return node.Invalid("needs two activation_params for Clip");
    return {Min(Max(x, parameters[0]), parameters[1])};
  }
  Node::Settings settings;
  for (auto [key, value] : llvm::zip(std::array{"alpha", "beta", "gamma"}, parameters))
    settings[key] = value;
  return {Apply(node, name, x.value, settings)};
}

Values FusedConv(Node& node) {
  const Expr y = Apply(node, "Conv", {node.Input(0), node.Input(1), node.Input(2)});
  return Activated(node, PlusIfGiven(y, node.In(3)), node.Floats("activation_params"));
}

Values FusedGemm(Node& node) {
  const Expr y = Apply(node, "Gemm", {node.Input(0), node.Input(1), node.Input(2)});
  // These always stand in for the activation's attributes, which would otherwise be Gemm's own.
  const std::string name = node.String("activation", "");
  const double alpha = name == "LeakyRelu"     ? 0.01
                       : name == "HardSigmoid" ? 0.2
                       : name == "Selu"        ? 1.6732632423543772
                                               : 1;
  return Activated(node, y,
                   {node.Float("activation_alpha", alpha), node.Float("activation_beta", 0.5),
                    node.Float("activation_gamma", 1.0507009873554805)});
}

constexpr Operator kOperators[] = {
    {"com.microsoft.BiasAdd", 3, [](Node& n) { return Values{n.In(0) + n.In(1) + n.In(2)}; }},
    {"com.microsoft.BiasGelu", 2, Gelu<false>},
    {"com.microsoft.BiasSplitGelu", 2, BiasSplitGelu},
    {"com.microsoft.EmbedLayerNormalization", 1, EmbedLayerNormalization},
    {"com.microsoft.FastGelu", 1, Gelu<true>},
    {"com.microsoft.FusedConv", 2, FusedConv},
    {"com.microsoft.FusedGemm", 2, FusedGemm},
    {"com.microsoft.FusedMatMul", 2, FusedMatMul},
    {"com.microsoft.Gelu", 1, Gelu<false>},
    {"com.microsoft.GroupNorm", 3, GroupNorm},
    {"com.microsoft.QuickGelu", 1, QuickGelu},
    {"com.microsoft.SkipLayerNormalization", 3, SkipLayerNormalization<false>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 3, SkipLayerNormalization<true>},
};

}  // namespace

Operators FusedOperators() { return kOperators; }

}  // namespace modelc::onnx
