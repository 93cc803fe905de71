#include "compiler/frontend/onnx/group_query_attention.h"

#include "compiler/frontend/onnx/heads.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// The cache grows, unless the total length fits into it. Then it is one buffer of a fixed size.
Size CacheLength(Node& node, Size past) {
  const Expr total = node.Scalar(6, node.Element(DType::kI64));
  if (!node.ok()) return past;
  const std::optional<HostTensor> given = node.known().Peek(total);
  if (past.is_open() || past == 0 || (given && given->IntegerAt(0) > past.fixed()) ||
      !KnownSizes::HasUnknowns(node.sizes().Follow(total)[0])) {
    return MaxSize(node.SizeIn(total), past);
  }
  node.Assert(total <= past, "the sequence is longer than its cache of " + past.ToString());
  return past;
}

// Where a step's tokens lie in each sequence. All are i64 vectors along the batch.
struct Step {
  Expr past;   // The tokens before the step.
  Expr fresh;  // Those of the step, without its padding.
  Expr total;
};

Step ReadStep(Node& node) {
  const Size batch = node.In(0).sizes()[0], room = node.In(0).sizes()[1];
  const Expr total = node.In(5).Reshaped(batch).To(DType::kI64) + 1;
  const Expr fresh =
      node.Input(16) ? node.In(16).Reshaped(batch).To(DType::kI64) : Min(total, room);
  node.Assert((total >= 1) & (fresh >= 0) & (fresh <= Min(total, room)),
              "seqlens_k or query_seqlens is out of range");
  return {total - fresh, fresh, total};
}

// The RMS normalisation of each head, if the weights at `input` are given.
Expr Normalised(Node& node, Expr x, size_t input, std::string_view own_epsilon) {
  const double epsilon = node.Float(own_epsilon, node.Float("qk_norm_epsilon", 1e-6));
  if (!node.Input(input)) return x;
  return As(Apply(node, "RMSNormalization", {x, node.Input(input)}, {{"epsilon", epsilon}}), x);
}

// The position by which each token of the step turns, as [batch, token].
Expr RotaryPositions(Node& node, const Step& step) {
  const Expr token = expand::Iota(node, DType::kI64, node.In(0).sizes().take_front(2), 1);
  const Expr positions =
      node.Input(9) ? node.In(9).To(DType::kI64) : token + Along(step.past, token, 0);
  // Padding may lie beyond the tables of angles.
  if (node.Input(16)) return Select(token < Along(step.fresh, token, 0), positions, 0);
  if (!node.Input(9)) return positions;
  // The step that holds the whole prompt only uses the first of the given positions.
  const Expr is_prompt = Equal(node.Scalar(6, ElementOf(token)), node.In(0).sizes()[1]);
  return Select(is_prompt, token + Row(Row(positions, 0, 0), 0, 0), positions);
}

// How many keys a query sees, itself among them, if that is limited.
std::optional<int64_t> Window(Node& node) {
  const int64_t window = node.Int("local_window_size", -1);
  return window < 0 ? std::nullopt : std::optional(std::min(window, kFar));
}

Expr MaskedScores(Node& node, Expr queries, Expr keys, const Step& step) {
  Expr scores = SoftCapped(node, Scores(node, queries, keys, NonZeroScale(node)));
  if (!node.ok()) return scores;
  if (node.Input(10)) scores = scores + As(Resized(node.In(10), 3, scores.sizes()[3]), scores);
  scores = WithinLengths(scores, step.total);
  const bool is_causal = node.Flag("causal", true);
  if (is_causal) scores = Causal(scores, step.past);
  const std::optional<int64_t> window = Window(node);
  if (!window) return scores;
  if (!is_causal) node.Invalid("needs to be causal for a local_window_size");
  const Expr age = QueryPositions(scores, step.past) - PositionsIn(scores, 3);
  return Select(age < *window, scores, -INFINITY);
}

// The result is 0 for a query whose window holds no key, and for one that query_seqlens calls
// padding.
Expr WithoutIdleQueries(Node& node, Expr y, const Step& step) {
  const std::optional<int64_t> window = Window(node);
  if (window == 0) return y.Like(0);
  if (node.Input(16)) return UsedRows(y, step.fresh);
  return window && node.In(0).sizes()[1].most() > 1 ? UsedRows(y, step.fresh + (*window - 1)) : y;
}

// A sink is one more key, which has a score but no value.
Expr SoftmaxWithSink(Node& node, Expr scores) {
  const bool has_sink = node.Int("smooth_softmax", 0) == 1 || node.Input(11);
  if (!has_sink || !node.ok()) return Softmax(scores, 3);
  const Expr column = scores.Sliced(3, 0, 1);
  const Expr sink = node.Input(11) ? Along(As(node.In(11), scores), column, 1) : column.Like(0);
  return Softmax(scores.With(node.Concat({scores, sink}, 3)), 3).Sliced(3, 0, scores.sizes()[3]);
}

}  // namespace

Values GroupQueryAttention(Node& node) {
  node.RequireDefault("sliding_window_cache", 0);
  node.RequireDefault("k_quant_type", "NONE");
  node.RequireDefault("v_quant_type", "NONE");
  node.RequireDefault("kv_cache_bit_width", 0);
  node.Ignore("qk_output");  // It only chooses output 3, which is refused.
  if (!node.HasRanks({3, 3, 3, 4, 4, -1, -1, 2, 2, 2, 4, 1, -1, -1, 1, 1})) return {};
  const int64_t heads = node.Int("num_heads"), shared = node.Int("kv_num_heads");
  if (heads < 1 || shared < 1 || heads > INT32_MAX || shared > heads || !node.Input(5) ||
      !node.Input(6))
    return node.Invalid("needs its heads and its lengths");
  const bool is_packed = !node.Input(1);
  if (is_packed != !node.Input(2)) return node.Invalid("needs both keys and values, or neither");
  const Expr all = SplitHeads(node, node.In(0), is_packed ? heads + 2 * shared : heads);
  auto part = [&](int64_t index) {
    return is_packed ? all.Sliced(1, heads + (index - 1) * shared, shared)
                     : SplitHeads(node, node.In(index), shared);
  };
  Expr queries = Normalised(node, all.Sliced(1, 0, heads), 14, "q_norm_epsilon");
  Expr keys = Normalised(node, part(1), 15, "k_norm_epsilon"), values = part(2);
  if (node.ok() && ElementCount(keys) != 0 &&
      !node.ExpectEqual(keys.sizes()[2], queries.sizes()[2],
                        "needs as many new keys as queries, or none")) {
    return {};
  }
  const Step step = ReadStep(node);
  const bool interleaved = node.Flag("rotary_interleaved");
  if (node.Flag("do_rotary")) {
    if (!node.Input(7) || !node.Input(8)) return node.Invalid("lacks its angles");
    const Expr positions = RotaryPositions(node, step);
    for (Expr* x : {&queries, &keys}) {
      // A layer that shares another's cache has no keys of its own.
      if (ElementCount(*x) != 0)
        *x = RotateAt(node, *x, node.In(7), node.In(8), positions, interleaved);
    }
  } else {
    for (size_t input : {7, 8, 9}) node.IgnoreInput(input);  // The angles and the positions.
  }
  const Size length = CacheLength(node, node.Input(3) ? node.In(3).sizes()[2] : 0);
  for (auto [x, input] : {std::pair(&keys, 3), std::pair(&values, 4)}) {
    const Expr cache = Resized(node.Input(input) ? node.In(input) : x->Sliced(2, 0, 0), 2, length);
    const Expr update = node.Input(16) ? UsedRows(*x, step.fresh) : *x;
    *x = Apply(node, "TensorScatter", {UsedRows(cache, step.total), update, step.past});
  }
  // Without query_seqlens, the padding of a prompt enters the cache, as it does in ONNX Runtime.
  const bool holds_padding = !node.Input(16) && node.In(0).sizes()[1].most() > 1;
  const Expr probabilities = SoftmaxWithSink(node, MaskedScores(node, queries, keys, step));
  const Expr y = Mix(node, probabilities, holds_padding ? UsedRows(values, step.total) : values);
  return {JoinHeads(WithoutIdleQueries(node, y, step)), keys, values};
}

}  // namespace modelc::onnx
