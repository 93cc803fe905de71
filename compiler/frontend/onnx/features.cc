// Operators that turn raw values into a model's features.

#include "compiler/expand/limits.h"
#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

Values OneHot(Node& node) {
  const Expr indices = node.In(0).To(DType::kI64), values = node.In(2).Reshaped(2);
  const Size depth = node.SizeFrom(1);
  const int64_t axis = node.Axis(node.Int("axis", -1), indices.rank() + 1);
  const SizesRef from = indices.sizes();
  const Expr places = expand::Iota(node, DType::kI64,
                                   Join(from.take_front(axis), depth, from.drop_front(axis)), axis);
  const Expr is_hot =
      Equal(places, Unreduce(Select(indices < 0, indices + depth, indices), places, axis));
  return {Select(is_hot, Row(values, 0, 1), Row(values, 0, 0))};
}

// How often each of `grams` comes in each row of `tokens`, with its tokens `distance` apart.
Expr Occurrences(Expr tokens, Expr grams, int64_t distance) {
  const int64_t length = grams.shape()[1];
  const Size starts = MaxSize(tokens.sizes()[1] - (length - 1) * distance, 0);
  const Sizes shape = {tokens.sizes()[0], grams.sizes()[0], starts};
  Expr matches =
      tokens.With(tokens.builder->Splat(1, tokens.builder->op_builder().getI1Type(), shape));
  for (int64_t i = 0; i < length; ++i)
    matches = matches & Equal(Unreduce(tokens.Sliced(1, i * distance, starts), matches, 1),
                              Along(Row(grams, 1, i), matches, 1));
  return Sum(matches.To(DType::kF32), 2);
}

Values TfIdfVectorizer(Node& node) {
  const Expr input = node.In(0);
  const std::string mode = node.Choice("mode", {"TF", "IDF", "TFIDF"});
  const Shape pool = node.Ints("pool_int64s"), places = node.Ints("ngram_indexes");
  const Shape offsets = Join(node.Ints("ngram_counts"), std::ssize(pool));
  const int64_t shortest = node.Int("min_gram_length"), longest = node.Int("max_gram_length"),
                skips = node.Int("max_skip_count");
  const std::vector<double> weights = node.Floats("weights");
  if (input.rank() < 1 || input.rank() > 2 || places.empty() || offsets[0] < 0 ||
      !llvm::is_sorted(offsets))
    return node.Invalid("has an input or n-grams that it cannot take");
  const Expr tokens =
      input.To(DType::kI64)
          .Reshaped({input.rank() == 1 ? 1 : input.sizes()[0], input.sizes().back()});
  if (!node.ok() || !expand::IsWithin(node, std::min(skips, tokens.sizes()[1].most()), 1024,
                                      "skips in an n-gram")) {
    return {};
  }
  Values counts;
  for (int64_t length = 1; length < std::ssize(offsets); ++length) {
    const ShapeRef flat =
        ShapeRef(pool).slice(offsets[length - 1], offsets[length] - offsets[length - 1]);
    const Expr grams =
        node.Wrap(node.IntegerList(flat)).Reshaped({std::ssize(flat) / length, length});
    Expr count = node.Number(0, DType::kF32, {tokens.sizes()[0], grams.sizes()[0]});
    for (int64_t skip = 0;
         node.ok() && length >= shortest && length <= longest &&
         skip <= (length == 1 ? 0 : skips) && (length - 1) * (skip + 1) < tokens.sizes()[1].most();
         ++skip) {
      count = count + Occurrences(tokens, grams, skip + 1);
    }
    counts.push_back(count);
  }
  if (counts.empty()) return node.Invalid("has no ngram_counts");
  const Expr found = node.Wrap(node.Concat(counts, 1));
  const int64_t width = std::min(*llvm::max_element(places), graph::kMaxElements) + 1;
  Expr y = Apply(node, "ScatterElements",
                 {node.Number(0, DType::kF32, {tokens.sizes()[0], width}),
                  Along(node.Wrap(node.IntegerList(places)), found, 1), found},
                 {{"axis", 1.0}, {"reduction", "add"}});
  if (mode == "IDF") y = Min(y, 1);
  if (mode != "TF" && !weights.empty()) y = y * node.Wrap(node.Literal(node.Tensor("weights")));
  return {y.Reshaped(Join(input.sizes().drop_back(), width))};
}

Values ArrayFeatureExtractor(Node& node) {
  const Expr x =
      node.In(0).rank() < 2 ? node.In(0).Reshaped({1, ElementCount(node.Input(0))}) : node.In(0);
  return {Take(
      x, x.rank() - 1,
      CheckedIndices(node, node.In(1).Reshaped(ElementCount(node.Input(1))), x.sizes().back()))};
}

Values Binarizer(Node& node) {
  const Expr x = node.In(0);
  const double threshold = node.Float("threshold", 0);
  return {As(x > (x.is_float() ? threshold : std::floor(threshold)), x)};
}

constexpr Operator kOperators[] = {
    {"OneHot", 3, OneHot},
    {"TfIdfVectorizer", 1, TfIdfVectorizer},
    {"ai.onnx.ml.ArrayFeatureExtractor", 2, ArrayFeatureExtractor},
    {"ai.onnx.ml.Binarizer", 1, Binarizer},
};

}  // namespace

Operators FeatureOperators() { return kOperators; }

}  // namespace modelc::onnx
