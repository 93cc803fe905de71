// The standard's Attention and RotaryEmbedding.

#include "compiler/frontend/onnx/heads.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

// All that hides keys from queries, or adds to their scores.
class Masks {
 public:
  Masks(Node& node, Size queries, Size keys)
      : is_causal_(node.Flag("is_causal")),
        left_(std::min(node.Int("left_window_size", -1), kFar)),
        right_(std::min(node.Int("right_window_size", -1), kFar)),
        mask_(node.In(3)),
        past_(node.Number(node.Input(4) ? node.In(4).sizes()[2] : 0, DType::kI32)),
        shape_{1, 1, is_causal_ || left_ >= 0 || right_ >= 0 ? queries : 1, keys} {
    if (left_ < -1 || right_ < -1) node.Invalid("has a window size below -1");
    if (node.Input(6)) {
      lengths_ = Min(Max(node.In(6).To(DType::kI64), 0), kFar).To(DType::kI32);
      shape_[0] = ElementCount(lengths_);
      // The queries are the last of the keys that are in use.
      if (!node.Input(4)) past_ = lengths_ - queries;
    }
    if (!mask_.value) return;
    // A mask may be shorter than the keys, and then hides the rest.
    if (mask_.dtype() != DType::kBool) mask_ = As(mask_, node.In(0).Widened());
    const Size length = mask_.rank() > 0 ? mask_.sizes().back() : 1;
    if (node.opset() < 24 && length.is_open()) {
      // It would be broadcast if it were 1 long, so it is taken to be as long as the keys.
      mask_ = mask_.With(node.Fit(mask_, Replaced(mask_.sizes(), mask_.rank() - 1, keys)));
    }
    if (mask_.rank() > 0 && (length != 1 || node.opset() >= 24))
      mask_ = Resized(mask_, mask_.rank() - 1, keys, mask_.is_float() ? -INFINITY : 0);
    shape_ = node.CommonShape(shape_, mask_.sizes());
  }

  Expr Applied(Expr scores) const {
    if (mask_.value) {
      const Expr mask = mask_.With(mask_.builder->BroadcastTo(mask_, scores.sizes()));
      scores = mask.is_float() ? scores + mask : Select(mask, scores, -INFINITY);
    }
    if (is_causal_) scores = Causal(scores, past_);
    auto age = [&] { return QueryPositions(scores, past_) - PositionsIn(scores, 3); };
    if (left_ >= 0) scores = Select(age() <= left_, scores, -INFINITY);
    if (right_ >= 0) scores = Select(age() >= -right_, scores, -INFINITY);
    return lengths_.value ? WithinLengths(scores, lengths_) : scores;
  }

  // `rows` has a row for each query. That of a query which sees no key becomes 0.
  Expr WithoutBlindQueries(Expr rows) const {
    if (!mask_.value && !lengths_.value && left_ < 0) return rows;
    const mlir::Type element = ElementOf(mask_.value && mask_.is_float() ? mask_ : rows);
    const Expr zeros = rows.With(rows.builder->Splat(0, element, shape_));
    return Select(SeesAKey(Applied(zeros)), rows, 0);
  }

  Expr UsedValues(Expr values) const {
    return lengths_.value ? UsedRows(values, lengths_) : values;
  }

 private:
  const bool is_causal_;
  const int64_t left_, right_;  // -1 is no limit.
  Expr mask_, lengths_;         // Either may be null.
  Expr past_;                   // How many keys come before the first query.
  Sizes shape_;                 // That of the scores, with 1 where no mask varies.
};

Expr Heads(Node& node, size_t input, std::string_view attribute) {
  const Expr x = node.In(input);
  if (x.rank() == 3) return SplitHeads(node, x, node.Int(attribute));
  if (const int64_t heads = node.Int(attribute, 0); heads != 0)
    node.ExpectEqual(heads, x.sizes()[1],
                     "has a " + llvm::Twine(attribute) + " that its input does not have");
  return x;
}

// In f32 at least, unless softmax_precision asks for another type than that of the queries.
Expr Probabilities(Node& node, Expr scores) {
  const DType own = node.In(0).dtype(), precision = node.FloatTypeOr("softmax_precision", own);
  if (precision == own) return Softmax(scores, 3);
  return Softmax(scores.To(precision).Widened(), 3).To(precision);
}

Values Attention(Node& node) {
  const int64_t rank = node.In(0).rank();
  if (!node.HasRanks({rank == 3 ? 3 : 4, rank, rank, -1, 4, 4, 1})) return {};
  const Expr queries = Heads(node, 0, "q_num_heads");
  const Expr keys = AfterPast(node.In(4), Heads(node, 1, "kv_num_heads"));
  const Expr values = AfterPast(node.In(5), Heads(node, 2, "kv_num_heads"));
  const Expr products =
      Scores(node, queries, keys,
             node.Has("scale") ? std::optional(node.Float("scale", 0)) : std::nullopt);
  if (!node.ok()) return {};
  const Masks masks(node, queries.sizes()[2], keys.sizes()[2]);
  const Expr capped = SoftCapped(node, products), scores = masks.Applied(capped);
  const Expr probabilities = Probabilities(node, scores);
  const Expr mixed = Mix(node, probabilities, masks.UsedValues(values));
  const Expr y = As(masks.WithoutBlindQueries(mixed), queries);
  const uint64_t stage = node.Int("qk_matmul_output_mode", 0);
  const Expr stages[] = {products, capped, scores, masks.WithoutBlindQueries(probabilities)};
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
