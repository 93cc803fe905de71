// The standard's Attention and RotaryEmbedding.

#include "compiler/frontend/onnx/heads.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// A mask may be shorter than the keys, and then hides the rest.
Expr Masked(Node& node, Expr scores, Expr mask) {
  const bool is_bool = mask.dtype() == DType::kBool;
  if (!is_bool) mask = As(mask, scores);
  if (mask.rank() > 0 && (mask.shape().back() != 1 || node.opset() >= 24))
    mask = Resized(mask, mask.rank() - 1, scores.shape()[3], is_bool ? 0 : -INFINITY);
  mask = mask.With(node.BroadcastTo(mask, scores.shape()));
  return is_bool ? Select(mask, scores, -INFINITY) : scores + mask;
}

Values Attention(Node& node) {
  const int64_t rank = node.In(0).rank();
  if (!node.HasRanks({rank == 3 ? 3 : 4, rank, rank, -1, 4, 4, 1})) return {};
  auto heads = [&](size_t input, std::string_view count) {
    return rank == 3 ? SplitHeads(node, node.In(input), node.Int(count))
                     : (node.Ignore(count), node.In(input));
  };
  const Expr queries = heads(0, "q_num_heads");
  const Expr keys = AfterPast(node.In(4), heads(1, "kv_num_heads"));
  const Expr values = AfterPast(node.In(5), heads(2, "kv_num_heads"));
  const Expr products = Scores(node, queries, keys);
  if (!node.ok()) return {};
  Expr scores = node.Input(3) ? Masked(node, products, node.In(3)) : products;
  if (node.Flag("is_causal"))
    scores = Causal(scores, node.Number(node.Input(4) ? node.In(4).shape()[2] : 0, DType::kI32));
  if (node.Input(6))
    scores = Select(PositionsIn(scores, 3) < Along(node.In(6).To(DType::kI32), scores, 0), scores,
                    -INFINITY);
  const Expr capped = SoftCapped(node, scores);
  const bool wants_f64 = node.ElementOr("softmax_precision", ElementOf(capped)).isF64();
  const Expr probabilities = Softmax(wants_f64 ? capped.To(DType::kF64) : capped, 3);
  const Expr y = As(Mix(node, probabilities, values), queries);
  const Expr stages[] = {products, scores, capped, probabilities};
  const uint64_t stage = node.Int("qk_matmul_output_mode", 0);
  if (stage >= std::size(stages))
    return node.Invalid("has no qk_matmul_output_mode " + llvm::Twine(stage));
  return {rank == 3 ? JoinHeads(y) : y, keys, values, As(stages[stage], queries)};
}

Values RotaryEmbedding(Node& node) {
  const bool is_joined = node.In(0).rank() == 3, interleaved = node.Flag("interleaved");
  const int64_t heads = node.Int("num_heads", 0);
  const Expr x = is_joined ? SplitHeads(node, node.In(0), heads) : node.In(0);
  const Expr y = node.Input(3) ? RotateAt(node, x, node.In(1), node.In(2), node.In(3), interleaved)
                 : node.HasRanks({-1, 3, 3}) ? Rotate(node, x, node.In(1), node.In(2), interleaved)
                                             : x;
  return {is_joined ? JoinHeads(y) : y};
}

constexpr Operator kOperators[] = {
    {"Attention", 3, Attention},
    {"RotaryEmbedding", 3, RotaryEmbedding},
};

}  // namespace

Operators AttentionOperators() { return kOperators; }

}  // namespace modelc::onnx
