#include "compiler/frontend/onnx/operators.h"

#include "llvm/ADT/StringMap.h"

namespace modelc::onnx {
namespace {

constexpr Family kFamilies[] = {
    {"Arithmetic, logic and casts", ElementwiseOperators},
    {"Activations", ActivationOperators},
    {"Products", ProductOperators},
    {"Convolutions", ConvolutionOperators},
    {"Pooling", PoolingOperators},
    {"Reductions", ReductionOperators},
    {"Normalisations", NormalisationOperators},
    {"Attention", AttentionOperators},
    {"Recurrent layers", RecurrentOperators},
    {"Shapes and constants", ShapeOperators},
    {"Indexing", IndexingOperators},
    {"Scatters", ScatterOperators},
    {"Selection", SelectionOperators},
    {"Resizing", ResizeOperators},
    {"Sampling images", SamplingOperators},
    {"Signals", SignalOperators},
    {"Random numbers", RandomOperators},
    {"Control flow", ControlOperators},
    {"Sequences and optionals", SequenceOperators},
    {"Quantisation", QuantisedOperators},
    {"Losses", LossOperators},
    {"Features", FeatureOperators},
    {"Fused layers", FusedOperators},
    {"Fused attention", FusedAttentionOperators},
};

}  // namespace

std::span<const Family> Families() { return kFamilies; }

const Operator* FindOperator(std::string_view name) {
  static const auto* const kByName = [] {
    auto* by_name = new llvm::StringMap<const Operator*>();
    for (const Family& family : kFamilies) {
      for (const Operator& op : family.operators()) (*by_name)[op.name] = &op;
    }
    return by_name;
  }();
  return kByName->lookup(name);
}

Items Operator::Expand(Node& node) const {
  for (size_t index = 0; index < required_inputs; ++index) {
    if (!node.ItemAt(index).exists()) node.Invalid("lacks its input " + llvm::Twine(index));
  }
  bool computes_sizes = false;
  for (const Item& item : node.items()) {
    if (item.sequence && takes != kAnything) node.Invalid("takes no sequence");
    computes_sizes |= item.tensor && node.sizes().HoldsOpenSizes(item.tensor);
  }
  if (!node.ok()) return {};
  Items results = node.Results(expand(node));
  // What is fixed among open sizes, such as the width of a head, has to become a constant.
  for (Item& result : results) {
    if (computes_sizes && result.tensor && node.ok())
      result.tensor = node.sizes().Simplified(result.tensor, node);
  }
  return results;
}

Items ApplyAll(Node& node, std::string_view name, ValueRange inputs, Node::Settings settings) {
  if (!node.ok()) return {};
  return node.Results(node.With(ItemsOf(inputs), std::move(settings), FindOperator(name)->expand));
}

Expr Apply(Node& node, std::string_view name, ValueRange inputs, Node::Settings settings) {
  const Items results = ApplyAll(node, name, inputs, std::move(settings));
  return node.Wrap(node.ok() ? results[0].tensor : inputs[0]);
}

}  // namespace modelc::onnx
