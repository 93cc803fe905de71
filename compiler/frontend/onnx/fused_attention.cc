// The attention operators that ONNX Runtime's optimizer and model builder write.

#include "compiler/frontend/onnx/heads.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// A mask gives each sequence's end, and then perhaps its start, or has a 0 for each hidden key.
Expr IsSeen(Node& node, Expr scores, Expr mask) {
  const int64_t batch = scores.shape()[0];
  if (mask.rank() == 2 || mask.rank() == 3) {
    return NotEqual(mask.With(node.Broadcast(mask, scores.shape(),
                                             mask.rank() == 2 ? Shape{0, 3} : Shape{0, 2, 3})),
                    0);
  }
  if (mask.rank() != 1 || (CountOf(mask) != batch && CountOf(mask) != 2 * batch))
    node.Unsupported("a mask of shape " + graph::Show(mask.shape()));
  auto limit = [&](int64_t first) {
    return Along(mask.Sliced(0, first, batch).To(DType::kI32), scores, 0);
  };
  const Expr key = PositionsIn(scores, 3), before_end = key < limit(0);
  return CountOf(mask) == batch ? before_end : before_end & (key >= limit(batch));
}

// `mask` and `bias` may be null.
Expr Attend(Node& node, Expr queries, Expr keys, Expr values, Expr mask, Expr bias) {
  const double penalty = node.Float("mask_filter_value", -10000);
  Expr scores = Scores(node, queries, keys);
  if (!node.ok()) return scores;
  if (bias.value) scores = scores + bias.With(node.BroadcastTo(As(bias, scores), scores.shape()));
  if (mask.value) scores = Select(IsSeen(node, scores, mask), scores, scores + penalty);
  if (node.Flag("unidirectional"))
    scores = Causal(scores, node.Number(keys.shape()[2] - queries.shape()[2], DType::kI32));
  return JoinHeads(Mix(node, Softmax(scores, 3), values));
}

// From the three projections, side by side. `past` stacks the keys and the values.
Values AttendProjected(Node& node, Expr projected, Expr mask, Expr past, Expr bias) {
  for (const char* flag : {"do_rotary", "past_present_share_buffer"}) {
    if (node.Flag(flag)) return node.Unsupported(flag);
  }
  node.Ignore("rotary_embedding_dim");
  if (!node.ok()) return {};
  const Shape sizes = node.Ints("qkv_hidden_sizes", Shape(3, projected.shape()[2] / 3));
  if (sizes.size() != 3) return node.Invalid("needs three qkv_hidden_sizes");
  Expr parts[3];
  int64_t start = 0;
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
  for (int index = packed; index < 3; ++index)
    parts[index] = JoinHeads(Moved(Row(node.In(packed), 3, index - packed), 2, 1));
  if (!parts[1].value || !parts[2].value) return node.Invalid("lacks its keys or values");
  int64_t start = 0;
  for (Expr& part : parts) {
    if (part.rank() == 4 && &part != parts) continue;  // It comes from a cache, with its bias.
    if (node.ok() && part.rank() == 3 && node.Input(3)) {
      part = part + node.In(3).Sliced(0, start, part.shape()[2]);
      if (node.ok()) start += part.shape()[2];
    }
    part = SplitHeads(node, part, heads);
  }
  const Expr keys = AfterPast(node.In(6), parts[1]), values = AfterPast(node.In(7), parts[2]);
  return {Attend(node, parts[0], keys, values, node.In(4), node.In(5)), keys, values};
}

// The cache grows, unless the total length fits into it. Then it is one buffer of a fixed size.
int64_t CacheLength(Node& node, int64_t past) {
  const Expr total = node.Scalar(6, node.Element(DType::kI64));
  const std::optional<HostTensor> given = node.ok() ? node.known().Peek(total) : std::nullopt;
  if (past == 0 || (given && given->IntegerAt(0) > past)) return node.KnownInteger(6);
  node.Assert(total <= past, "the sequence is longer than its cache of " + llvm::Twine(past));
  return past;
}

Values GroupQueryAttention(Node& node) {
  if (!node.HasRanks({3, 3, 3, 4, 4, -1, -1, 2, 2, 2, 4, 1})) return {};
  const int64_t heads = node.Int("num_heads"), shared = node.Int("kv_num_heads"),
                fresh = node.In(0).shape()[1];
  const bool is_packed = !node.Input(1) || !node.Input(2);
  if (heads < 1 || shared < 1 || heads > INT32_MAX || shared > heads || !node.Input(5) ||
      !node.Input(6))
    return node.Invalid("needs its heads and its lengths");
  const Expr all = SplitHeads(node, node.In(0), is_packed ? heads + 2 * shared : heads);
  auto part = [&](int64_t index) {
    return is_packed ? all.Sliced(1, heads + (index - 1) * shared, shared)
                     : SplitHeads(node, node.In(index), shared);
  };
  Expr queries = all.Sliced(1, 0, heads), keys = part(1), values = part(2);
  const Expr past = Max(node.In(5).Reshaped(node.In(0).shape()[0]).To(DType::kI64) + 1 - fresh, 0);
  const Expr steps = expand::Iota(node, DType::kI64, node.In(0).shape().take_front(2), 1);
  const bool interleaved = node.Flag("rotary_interleaved");
  if (node.Flag("do_rotary")) {
    if (!node.Input(7) || !node.Input(8)) return node.Invalid("lacks its angles");
    const Expr positions = node.Input(9) ? node.In(9) : steps + Along(past, steps, 0);
    for (Expr* x : {&queries, &keys})
      *x = RotateAt(node, *x, node.In(7), node.In(8), positions, interleaved);
  }
  const int64_t length = CacheLength(node, node.Input(3) ? node.In(3).shape()[2] : 0);
  for (auto [x, input] : {std::pair(&keys, 3), std::pair(&values, 4)}) {
    const Expr cache = Resized(node.Input(input) ? node.In(input) : x->Sliced(2, 0, 0), 2, length);
    *x = Apply(node, "TensorScatter", {cache, *x, past});
  }
  Expr scores = SoftCapped(node, Scores(node, queries, keys));
  if (node.Input(10)) scores = scores + As(Resized(node.In(10), 3, length), scores);
  scores = Causal(scores, past);
  if (const int64_t window = node.Int("local_window_size", -1); window >= 0) {
    const Expr age =
        PositionsIn(scores, 2) + Along(past.To(DType::kI32), scores, 0) - PositionsIn(scores, 3);
    scores = Select(age < std::min<int64_t>(window, INT32_MAX), scores, -INFINITY);
  }
  node.Ignore("qk_output");
  // A sink is one more key, which has a score but no value.
  const bool has_sink = node.Int("smooth_softmax", 0) == 1 || node.Input(11);
  if (has_sink && node.ok()) {
    const Expr column = scores.Sliced(3, 0, 1);
    scores = scores.With(node.Concat(
        {scores, node.Input(11) ? Along(As(node.In(11), scores), column, 1) : column.Like(0)}, 3));
  }
  return {JoinHeads(Mix(node, Softmax(scores, 3).Sliced(3, 0, length), values)), keys, values};
}

Values RotaryEmbedding(Node& node) {
  if (node.Flag("is_packed_batching") || node.Float("scale", 1) != 1)
    return node.Unsupported("packed batches or a scale");
  const Expr input = node.In(0);
  if (!node.HasRanks({input.rank() == 3 ? 3 : 4, -1, 2, 2})) return {};
  const int64_t given = node.Int("num_heads", 0);
  const int64_t heads =
      given > 0 ? given : input.shape().back() / std::max<int64_t>(2 * node.In(2).shape()[1], 1);
  const Expr x = input.rank() == 3 ? SplitHeads(node, input, heads) : input;
  Expr positions = node.In(1);
  if (!node.ok()) return {};
  // A single position is that of the first element.
  if (CountOf(positions) == 1)
    positions =
        positions.Reshaped({}) + expand::Iota(node, positions.dtype(), {1, x.shape()[2]}, 1);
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
