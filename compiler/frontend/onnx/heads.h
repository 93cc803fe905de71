// The steps that all attention operators share. Their tensors are [batch, head, position, width].

#ifndef MODELC_COMPILER_FRONTEND_ONNX_HEADS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_HEADS_H_

#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {

// No distance between a query and a key reaches this, and sums with it stay within i32.
inline constexpr int64_t kFar = 1 << 30;

// From and to [batch, position, heads · width]. After an error, the rank is still right.
Expr SplitHeads(Node& node, Expr x, int64_t heads);
Expr JoinHeads(Expr x);
// `past` may be null.
Expr AfterPast(Expr past, Expr x);

// Keys or values with zeros from each sequence's length on. Hiding a row's score is not enough,
// since a probability of 0 times a value that is infinite or NaN gives NaN.
Expr UsedRows(Expr rows, Expr lengths);

// Scaled products, in f32 at least. Several heads of queries may share one of keys and values.
// The default scale is 1 / √width.
Expr Scores(Node& node, Expr queries, Expr keys, std::optional<double> scale);
// The attribute scale of ONNX Runtime's operators, in which 0 stands for the default.
std::optional<double> NonZeroScale(Node& node);
Expr Mix(Node& node, Expr probabilities, Expr values);

// The position along `dim` of a matrix of scores.
Expr PositionsIn(Expr scores, int64_t dim);
// The position of each query among the keys, of which `past` come before the first query.
Expr QueryPositions(Expr scores, Expr past);
// These hide a key by a score of -infinity. This one hides those from each sequence's length on.
Expr WithinLengths(Expr scores, Expr lengths);
// Hides the keys that come after their query, which follows `past` others.
Expr Causal(Expr scores, Expr past);
Expr SoftCapped(Node& node, Expr scores);
// Whether each query sees a key, with a last size of 1. `bias` is what the masks make of scores
// that are all 0. Asking the scores themselves would force them into memory, and attention would
// not fuse.
Expr SeesAKey(Expr bias);

// Turns pairs of the leading elements of each head. The angles are [batch or 1, position, pair].
Expr Rotate(Node& node, Expr x, Expr cosines, Expr sines, bool interleaved);
// The same with tables [position, pair], at `positions`.
Expr RotateAt(Node& node, Expr x, Expr cosines, Expr sines, Expr positions, bool interleaved);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_HEADS_H_
