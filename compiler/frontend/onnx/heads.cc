#include "compiler/frontend/onnx/heads.h"

namespace modelc::onnx {
namespace {

// The heads that share keys become more rows of one product.
Expr GroupedProduct(Node& node, Expr rows, Expr shared, int64_t depth, graph::Summing summing) {
  if (!node.ok() || rows.rank() != 4 || shared.rank() != 4 || shared.sizes()[1] == 0 ||
      SurelyDiffer(rows.sizes()[1] % shared.sizes()[1], 0)) {
    node.Invalid("has heads of queries that do not fit those of its keys and values");
    return node.Number(0, rows.dtype(), {1, 1, 1, 1});
  }
  const SizesRef shape = rows.sizes();
  const Size groups = shared.sizes()[1];
  const Expr grouped = rows.Reshaped({shape[0], groups, shape[1] / groups * shape[2], shape[3]});
  return rows.With(node.Dot(grouped, shared, {{0, 1}, {0, 1}, {3}, {depth}}, summing))
      .Reshaped(Replaced(shape, 3, shared.sizes()[5 - depth]));
}

}  // namespace

Expr SplitHeads(Node& node, Expr x, int64_t heads) {
  if (!node.ok() || x.rank() != 3 || heads < 1 || SurelyDiffer(x.sizes()[2] % heads, 0)) {
    node.Invalid("cannot split " + graph::Show(x.sizes()) + " into " + llvm::Twine(heads) +
                 " heads");
    return node.Number(0, x.dtype(), {1, 1, 1, 1});
  }
  return Moved(x.Reshaped(Replaced(x.sizes(), 2, {heads, x.sizes()[2] / heads})), 2, 1);
}

Expr JoinHeads(Expr x) {
  if (!x.builder->ok()) return x;
  const SizesRef shape = x.sizes();
  return Moved(x, 1, 2).Reshaped({shape[0], shape[2], shape[1] * shape[3]});
}

Expr AfterPast(Expr past, Expr x) {
  return past.value ? x.With(x.builder->Concat({past, x}, 2)) : x;
}

Expr UsedRows(Expr rows, Expr lengths) {
  return Select(PositionsIn(rows, 2) < Along(lengths.To(DType::kI32), rows, 0), rows, 0);
}

Expr Scores(Node& node, Expr queries, Expr keys, std::optional<double> scale) {
  const Expr products = GroupedProduct(node, queries, keys, 3, {.widens = queries.bits() == 16});
  if (!node.ok()) return products;
  if (scale) return products * *scale;
  const Size width = queries.sizes()[3];
  if (width.is_fixed()) return products * (1 / std::sqrt(width.fixed()));
  return products * (1 / Sqrt(node.Number(width, products.dtype())));
}

std::optional<double> NonZeroScale(Node& node) {
  const double scale = node.Float("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Expr Mix(Node& node, Expr probabilities, Expr values) {
  return GroupedProduct(node, As(probabilities, values), values, 2, {});
}

Expr PositionsIn(Expr scores, int64_t dim) {
  return expand::Iota(*scores.builder, DType::kI32, scores.sizes(), dim);
}

Expr QueryPositions(Expr scores, Expr past) {
  return PositionsIn(scores, 2) + Along(past.To(DType::kI32), scores, 0);
}

Expr WithinLengths(Expr scores, Expr lengths) {
  return Select(PositionsIn(scores, 3) < Along(lengths.To(DType::kI32), scores, 0), scores,
                -INFINITY);
}

Expr Causal(Expr scores, Expr past) {
  return Select(PositionsIn(scores, 3) <= QueryPositions(scores, past), scores, -INFINITY);
}

Expr SoftCapped(Node& node, Expr scores) {
  const double cap = node.Float("softcap", 0);
  return cap > 0 ? Tanh(scores / cap) * cap : scores;
}

Expr SeesAKey(Expr bias) {
  return KeepDims(Reduced<graph::OrOp>(NotEqual(bias, -INFINITY), 3), bias, 3);
}

Expr Rotate(Node& node, Expr x, Expr cosines, Expr sines, bool interleaved) {
  if (!node.ok() || x.rank() != 4 || cosines.rank() != 3) {
    node.Invalid("has angles that do not fit its input");
    return x;
  }
  const int64_t given = node.Int("rotary_embedding_dim", 0);
  const Size width = x.sizes()[3];
  const Size pairs = given > 0 ? given / 2 : MinSize(cosines.sizes()[2], width / 2);
  auto half = [&](int64_t which) {
    return x
        .With(node.SliceDim(x, 3, interleaved ? which : which * pairs, pairs, interleaved ? 2 : 1))
        .Widened();
  };
  const Expr a = half(0), b = half(1);
  auto spread = [&](Expr angles) {
    return x.With(node.Broadcast(As(Resized(angles, 2, MinSize(pairs, cosines.sizes()[2])), a),
                                 a.sizes(), {0, 2, 3}));
  };
  const Expr cosine = spread(cosines), sine = spread(sines);
  if (!node.ok()) return x;
  const Expr turned =
      expand::Stack({a * cosine - b * sine, a * sine + b * cosine}, interleaved ? 4 : 3)
          .Reshaped(Replaced(x.sizes(), 3, 2 * pairs));
  return x.With(node.Concat({As(turned, x), x.Sliced(3, 2 * pairs, width - 2 * pairs)}, 3));
}

Expr RotateAt(Node& node, Expr x, Expr cosines, Expr sines, Expr positions, bool interleaved) {
  constexpr const char* kMisfit = "needs two matrices of angles";
  if (cosines.rank() != 2 || !node.ExpectEqual(sines.sizes(), cosines.sizes(), kMisfit)) {
    node.Invalid(kMisfit);
    return x;
  }
  const Expr at = CheckedIndices(node, positions, cosines.sizes()[0]);
  return Rotate(node, x, Take(cosines, 0, at), Take(sines, 0, at), interleaved);
}

}  // namespace modelc::onnx
