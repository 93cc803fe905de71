// Losses of classifiers.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

Expr Loss(Node& node, Expr log_probabilities) {
  const std::string reduction = node.Choice("reduction", {"mean", "sum", "none"});
  const SizesRef shape = log_probabilities.sizes();
  const Expr labels = node.In(1).To(DType::kI64);
  constexpr const char* kMisfit = "has labels that do not fit its scores";
  if (shape.size() < 2 || !node.ExpectEqual(labels.sizes(), Replaced(shape, 1, {}), kMisfit) ||
      !node.HasRanks({-1, -1, 1})) {
    node.Invalid(kMisfit);
    return log_probabilities;
  }
  const Expr counts =
      node.Has("ignore_index") ? NotEqual(labels, node.Int("ignore_index")) : Equal(labels, labels);
  const Expr classes = CheckedIndices(node, Select(counts, labels, 0), shape[1]);
  const Expr picked =
      Row(TakeAlong(log_probabilities, 1, classes.Reshaped(Replaced(shape, 1, 1))), 1, 0);
  const Expr weights = node.Input(2) ? As(Take(node.In(2), 0, classes), picked) : picked.Like(1);
  const Expr losses = Select(counts, -picked * weights, 0);
  const Shape dims = Sequence(0, labels.rank());
  const Expr loss = reduction == "none" ? losses : Sum(losses, dims);
  return As(reduction == "mean" ? loss / Sum(Select(counts, weights, 0), dims) : loss,
            node.Input(0));
}

Values SoftmaxCrossEntropyLoss(Node& node) {
  const Expr log_probabilities = LogSoftmax(node.In(0).Widened(), 1);
  return {Loss(node, log_probabilities), As(log_probabilities, node.Input(0))};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", 2, [](Node& n) { return Values{Loss(n, n.In(0).Widened())}; }},
    {"SoftmaxCrossEntropyLoss", 2, SoftmaxCrossEntropyLoss},
};

}  // namespace

Operators LossOperators() { return kOperators; }

}  // namespace modelc::onnx
