// The ONNX operators that modelc knows. Each family's file has a table of them.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_OPERATORS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_OPERATORS_H_

#include <span>
#include <string_view>

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

struct Operator {
  enum Takes : uint8_t { kTensors, kAnything };

  // Checks the inputs first.
  Items Expand(Node& node) const;

  std::string_view name;  // With its domain in front, unless that is the default.
  size_t required_inputs;
  // Gives the leading outputs. A model that uses a later one is refused.
  Values (*expand)(Node&);
  Takes takes = kTensors;
};

using Operators = std::span<const Operator>;

Operators ActivationOperators();
Operators AttentionOperators();
Operators ControlOperators();
Operators ConvolutionOperators();
Operators ElementwiseOperators();
Operators FeatureOperators();
Operators FusedAttentionOperators();
Operators FusedOperators();
Operators IndexingOperators();
Operators LossOperators();
Operators NormalisationOperators();
Operators PoolingOperators();
Operators ProductOperators();
Operators QuantisedOperators();
Operators RandomOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ResizeOperators();
Operators SamplingOperators();
Operators ScatterOperators();
Operators SelectionOperators();
Operators SequenceOperators();
Operators ShapeOperators();
Operators SignalOperators();

struct Family {
  std::string_view title;
  Operators (*operators)();
};

std::span<const Family> Families();

// Null if there is none.
const Operator* FindOperator(std::string_view name);

// The results of another operator on `inputs`, which mean nothing after an error. It sees the
// node's attributes, but for those in `settings`.
Items ApplyAll(Node& node, std::string_view name, ValueRange inputs, Node::Settings settings = {});
// The first of them.
Expr Apply(Node& node, std::string_view name, ValueRange inputs, Node::Settings settings = {});

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_OPERATORS_H_
