// Random operators. They keep no state: each element is Threefry of its own index, under a key that
// mixes the run's seed, the node, and the turns of the loops around it.

#include <numbers>

#include "compiler/diagnostics.h"
#include "compiler/expand/random_bits.h"
#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"
#include "llvm/Support/xxhash.h"

namespace modelc::onnx {
namespace {

Expr Joined(const std::array<Expr, 2>& words) {
  return words[0].To(DType::kU64) | (words[1].To(DType::kU64) << 32);
}

// Nodes with the same `seed` draw the same numbers. Any other is known by its name, which unlike
// its position does not depend on the branches that fixed sizes rule out.
Expr KeyOf(Node& node, std::optional<double> seed) {
  Surroundings& graph = node.surroundings();
  const mlir::Type u64 = node.Element(DType::kU64);
  // A draft is outside the function that has the seed.
  if (graph.is_drafting()) return node.Wrap(graph.Opaque(graph::TensorOf({}, u64)));
  const std::string name = Describe(node.location());
  const uint64_t own =
      seed ? std::bit_cast<uint64_t>(*seed) : llvm::xxh3_64bits(name) + graph.draws().nodes[name]++;
  Expr key = node.Wrap(node.Seed());
  key = Joined(expand::ThreefryBlock(key, key.Like(own)));
  for (const Value turn : graph.draws().turns)
    key = Joined(expand::ThreefryBlock(key, node.Wrap(turn).Reshaped({}).To(DType::kU64)));
  return key;
}

Expr KeyOf(Node& node) {
  return KeyOf(node, node.Has("seed") ? std::optional(node.Float("seed", 0)) : std::nullopt);
}

// Two independent tensors in [0, 1), of f64 if that is asked for, and otherwise of f32.
std::array<Expr, 2> Uniforms(Node& node, Expr key, SizesRef sizes, DType dtype) {
  const Expr index = expand::Iota(node, DType::kU64, graph::Product(sizes), 0).Reshaped(sizes);
  if (dtype == DType::kF64) {
    auto unit = [&](Expr counter) {
      return (Joined(expand::ThreefryBlock(key, counter)) >> 11).To(DType::kI64).To(dtype) *
             0x1p-53;
    };
    return {unit(index * 2), unit(index * 2 + 1)};
  }
  auto unit = [](Expr word) { return (word >> 8).To(DType::kI32).To(DType::kF32) * 0x1p-24; };
  const auto [first, second] = expand::ThreefryBlock(key, index);
  return {unit(first), unit(second)};
}

Expr Uniform(Node& node, SizesRef sizes, DType dtype) {
  const double low = node.Float("low", 0), high = node.Float("high", 1);
  const Expr unit = Uniforms(node, KeyOf(node), sizes, dtype)[0];
  const Expr x = (unit * high + (1 - unit) * low).To(dtype);
  // Rounding may reach either end, and the upper one is not in the range.
  return low < high ? Select(x < high, Max(x, low), low) : x;
}

// Box and Muller's method.
Expr Normal(Node& node, SizesRef sizes, DType dtype) {
  const auto [first, second] = Uniforms(node, KeyOf(node), sizes, dtype);
  const Expr radius = Sqrt(Log(1 - first) * -2);
  const Expr standard = radius * Cos(second * (2 * std::numbers::pi));
  return (standard * node.Float("scale", 1) + node.Float("mean", 0)).To(dtype);
}

template <Expr (*kDraw)(Node&, SizesRef, DType)>
Values OfShape(Node& node) {
  if (!node.Has("shape")) return node.Invalid("needs the attribute 'shape'");
  const Shape shape = node.Ints("shape");
  const DType dtype = node.FloatTypeOr("dtype", DType::kF32);
  const Expr like = node.Number(0, dtype, Sizes(shape.begin(), shape.end()));  // This checks it.
  return node.ok() ? Values{kDraw(node, like.sizes(), dtype)} : Values();
}

template <Expr (*kDraw)(Node&, SizesRef, DType)>
Values LikeInput(Node& node) {
  const DType dtype = node.FloatTypeOr("dtype", node.In(0).dtype());
  return node.ok() ? Values{kDraw(node, node.In(0).sizes(), dtype)} : Values();
}

Values Bernoulli(Node& node) {
  const Expr chance = node.In(0).Widened();
  if (!chance.is_float()) return node.Invalid("needs floats");
  const Expr unit = Uniforms(node, KeyOf(node), chance.sizes(), chance.dtype())[0];
  return {node.Convert(unit < chance, node.ElementOr("dtype", ElementOf(node.Input(0))))};
}

// The class whose log-probability is the largest once Gumbel noise is added. One of probability 0
// is therefore never drawn, which rounding in a running sum could not promise.
Values Multinomial(Node& node) {
  const Expr scores = node.In(0).Widened();
  if (!node.HasRanks(2) || !scores.is_float()) return node.Invalid("needs floats");
  const mlir::Type element = node.ElementOr("dtype", node.Element(DType::kI32));
  if (!element.isSignlessInteger(32) && !element.isSignlessInteger(64))
    return node.Invalid("needs int32 or int64 as its dtype");
  if (!node.ExpectAtMost(1, scores.sizes()[1], "needs a class to draw")) return {};
  const Sizes sizes = {scores.sizes()[0], node.Int("sample_size", 1), scores.sizes()[1]};
  const Expr repeated = scores.With(node.Broadcast(scores, sizes, {0, 2}));
  if (!node.ok()) return {};
  const Expr unit = Max(Uniforms(node, KeyOf(node), sizes, scores.dtype())[0], 0x1p-60);
  return {node.Convert(IndexOf(IsLargest(repeated - Log(-Log(unit)), 2), 2), element)};
}

Values Dropout(Node& node) {
  // Before opset 12 there is no training mode, and the ratio is an attribute without effect.
  node.Ignore("ratio");
  const std::optional<double> seed =
      node.Has("seed") ? std::optional<double>(node.Int("seed")) : std::nullopt;
  const Expr x = node.In(0), ratio = node.Scalar(1, node.Element(DType::kF32), 0.5);
  const Expr trains = node.Scalar(2, node.Element(DType::kBool));
  auto is_zero = [&](Expr scalar) {
    return node.IsConstant(scalar) && node.Known(scalar).DoubleAt(0) == 0;
  };
  if (is_zero(trains) || is_zero(ratio))
    return {x, node.Number(1, node.opset() < 10 ? x.dtype() : DType::kBool, x.sizes())};
  const Expr share = Select(trains, ratio, 0), wide = x.Widened();
  node.Assert((share >= 0) & (share < 1), "Dropout needs a ratio of at least 0 and below 1");
  const Expr kept = Uniforms(node, KeyOf(node, seed), x.sizes(), DType::kF32)[0] >= share;
  return {As(wide * As(kept, wide) * (1 / (1 - As(share, wide))), x), kept};
}

constexpr Operator kOperators[] = {
    {"Bernoulli", 1, Bernoulli},
    {"Dropout", 1, Dropout},
    {"Multinomial", 1, Multinomial},
    {"RandomNormal", 0, OfShape<Normal>},
    {"RandomNormalLike", 1, LikeInput<Normal>},
    {"RandomUniform", 0, OfShape<Uniform>},
    {"RandomUniformLike", 1, LikeInput<Uniform>},
};

}  // namespace

Operators RandomOperators() { return kOperators; }

}  // namespace modelc::onnx
