// The attention operators that ONNX Runtime's optimizer and model builder write.

#include "compiler/frontend/onnx/group_query_attention.h"
#include "compiler/frontend/onnx/heads.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// Whether each key is seen, as [batch, 1, query or 1, key]. A mask gives each sequence's end, and
// then perhaps its start, or has a 0 for each hidden key.
Expr IsSeen(Node& node, Expr mask, Size batch, Size keys) {
  const Sizes shape = {batch, 1, mask.rank() == 3 ? mask.sizes()[1] : 1, keys};
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Shape dims = mask.rank() == 2 ? Shape{0, 3} : Shape{0, 2, 3};
    return NotEqual(mask.With(node.Broadcast(mask, shape, dims)), 0);
  }
  const Size count = ElementCount(mask);
  const bool has_starts = count == 2 * batch && count != batch;
  if (mask.rank() != 1 || (!has_starts && SurelyDiffer(count, batch)))
    node.Unsupported("a mask of shape " + graph::Show(mask.sizes()));
  if (!has_starts) node.ExpectEqual(count, batch, "needs one length for each sequence");
  const Expr key = expand::Iota(node, DType::kI32, shape, 3);
  auto limit = [&](Size first) {
    return Along(mask.Sliced(0, first, batch).To(DType::kI32), key, 0);
  };
  const Expr before_end = key < limit(0);
  return has_starts ? before_end & (key >= limit(batch)) : before_end;
}

// `mask` and `bias` may be null.
Expr Attend(Node& node, Expr queries, Expr keys, Expr values, Expr mask, Expr bias) {
  constexpr double kDefaultPenalty = -10000;
  const double penalty = node.Float("mask_filter_value", kDefaultPenalty);
  const bool is_causal = node.Flag("unidirectional");
  Expr scores = Scores(node, queries, keys, NonZeroScale(node));
  if (!node.ok()) return scores;
  const Sizes shape(scores.sizes());
  auto causal = [&](Expr x) {
    return is_causal ? Causal(x, node.Number(shape[3] - shape[2], DType::kI32)) : x;
  };
  auto mix = [&](Expr masked, Expr rows) { return Mix(node, Softmax(causal(masked), 3), rows); };
  if (bias.value) scores = scores + bias.With(node.BroadcastTo(As(bias, scores), shape));
  if (!mask.value) return JoinHeads(mix(scores, values));

  const Expr is_seen = IsSeen(node, mask, shape[0], shape[3]);
  const Expr penalties = Select(is_seen, node.Number(0, scores.dtype()), penalty);
  const Expr penalised = scores + scores.With(node.BroadcastTo(penalties, shape));
  // A milder penalty leaves the keys a share on purpose, and a mask for each query marks no
  // padding.
  if (!node.ok() || penalty > kDefaultPenalty || mask.rank() == 3)
    return JoinHeads(mix(penalised, values));

  // The hidden keys are padding, which may hold anything, so a finite penalty is not enough.
  const Expr zeros =
      node.Number(0, scores.dtype(), {shape[0], 1, is_causal ? shape[2] : 1, shape[3]});
  const Expr sees_a_key = SeesAKey(causal(Select(is_seen, zeros, -INFINITY)));
  const Expr is_used = Moved(is_seen, 3, 2);
  if (mask.rank() == 1) {
    const Expr y = mix(Select(is_seen, scores, -INFINITY), Select(is_used, values, 0));
    return JoinHeads(Select(sees_a_key, y, 0));
  }
  // Without lengths, a query that sees no key attends to the padding, as the operator defines.
  return JoinHeads(mix(Select(is_seen | ~sees_a_key, penalised, -INFINITY),
                       Select(is_used | (Abs(values) < INFINITY), values, 0)));
}

// From the three projections, side by side. `past` stacks the keys and the values.
Values AttendProjected(Node& node, Expr projected, Expr mask, Expr past, Expr bias) {
  node.RequireDefault("do_rotary", 0);
  node.Ignore("rotary_embedding_dim");  // It only counts with do_rotary.
  node.RequireDefault("past_present_share_buffer", 0);
  if (!node.ok()) return {};
  const Shape given = node.Ints("qkv_hidden_sizes");
  const Sizes sizes = node.Has("qkv_hidden_sizes") ? Sizes(given.begin(), given.end())
                                                   : Sizes(3, projected.sizes()[2] / 3);
  if (sizes.size() != 3) return node.Invalid("needs three qkv_hidden_sizes");
  Expr parts[3];
  Size start = 0;
  for (auto [index, size] : llvm::enumerate(sizes)) {
    parts[index] = SplitHeads(node, projected.Sliced(2, start, size), node.Int("num_heads"));
    if (index > 0 && past.value) parts[index] = AfterPast(Row(past, 0, index - 1), parts[index]);
    if (node.ok()) start += size;
  }
  Values results = {Attend(node, parts[0], parts[1], parts[2], mask, bias)};
  if (node.ok() && sizes[1] == sizes[2]) results.push_back(expand::Stack({parts[1], parts[2]}, 0));
  return results;
}

Values Attention(Node& node) {
  if (!node.HasRanks({3, 2, 1, -1, 5})) return {};
  node.IgnoreInput(6);  // The past's length only counts with past_present_share_buffer.
  const Expr product = Apply(node, "MatMul", {node.Input(0), node.Input(1)});
  return AttendProjected(node, node.Input(2) ? product + node.In(2) : product, node.In(3),
                         node.In(4), node.In(5));
}

Values QAttention(Node& node) {
  if (!node.HasRanks({3, 2, 1, -1, -1, -1, -1, -1, 5})) return {};
  const Expr projected = Apply(node, "com.microsoft.MatMulIntegerToFloat",
                               {node.Input(0), node.Input(1), node.Input(3), node.Input(4),
                                node.Input(6), node.Input(7), node.Input(2)});
  return AttendProjected(node, projected, node.In(5), node.In(8), {});
}

Values MultiHeadAttention(Node& node) {
  if (node.Input(8) || node.Input(9)) return node.Unsupported("a shared buffer of keys and values");
  if (!node.HasRanks({-1, -1, -1, 1, -1, 4, 4, 4})) return {};
  const int64_t heads = node.Int("num_heads");
  Expr parts[] = {node.In(0), node.In(1), node.In(2)};
  // The queries or the keys may hold the later ones too, as [batch, position, head, which, width].
  const int packed = parts[0].rank() == 5 ? 0 : parts[1].value && parts[1].rank() == 5 ? 1 : 3;
  for (int index = packed; index < 3; ++index) {
    if (index > packed && parts[index].value) return node.Invalid("has its keys or values twice");
    parts[index] = JoinHeads(Moved(Row(node.In(packed), 3, index - packed), 2, 1));
  }
  if (!parts[1].value || !parts[2].value) return node.Invalid("lacks its keys or values");
  Size start = 0;
  for (Expr& part : parts) {
    if (part.rank() == 4 && &part != parts) continue;  // It comes from a cache, with its bias.
    if (node.ok() && part.rank() == 3 && node.Input(3)) {
      part = part + node.In(3).Sliced(0, start, part.sizes()[2]);
      if (node.ok()) start += part.sizes()[2];
    }
    part = SplitHeads(node, part, heads);
  }
  const Expr keys = AfterPast(node.In(6), parts[1]), values = AfterPast(node.In(7), parts[2]);
  return {Attend(node, parts[0], keys, values, node.In(4), node.In(5)), keys, values};
}

Values RotaryEmbedding(Node& node) {
  if (node.Flag("is_packed_batching") || node.Float("scale", 1) != 1)
    return node.Unsupported("packed batches or a scale");
  const Expr input = node.In(0);
  if (!node.HasRanks({input.rank() == 3 ? 3 : 4, -1, 2, 2})) return {};
  const int64_t given = node.Int("num_heads", 0);
  auto heads = [&] {
    return given > 0 ? given : (input.sizes().back() / (2 * node.In(2).sizes()[1])).fixed();
  };
  const Expr x = input.rank() == 3 ? SplitHeads(node, input, heads()) : input;
  Expr positions = node.In(1);
  if (!node.ok()) return {};
  // A single position is that of the first element.
  if (ElementCount(positions) == 1 || (positions.rank() == 1 && graph::IsOpen(positions)))
    positions =
        positions.Reshaped({}) + expand::Iota(node, positions.dtype(), {1, x.sizes()[2]}, 1);
  const Expr y = RotateAt(node, x, node.In(2), node.In(3), positions, node.Flag("interleaved"));
  return {input.rank() == 3 ? JoinHeads(y) : y};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", 2, Attention},
    {"com.microsoft.GroupQueryAttention", 1, GroupQueryAttention},
    {"com.microsoft.MultiHeadAttention", 1, MultiHeadAttention},
    {"com.microsoft.QAttention", 5, QAttention},
    {"com.microsoft.RotaryEmbedding", 4, RotaryEmbedding},
};

}  // namespace

Operators FusedAttentionOperators() { return kOperators; }

}  // namespace modelc::onnx
