// The steps that all attention operators share. Their tensors are [batch, head, position, width].

#ifndef MODELC_COMPILER_FRONTEND_ONNX_HEADS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_HEADS_H_

#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {

// From and to [batch, position, heads · width]. After an error, the rank is still right.
Expr SplitHeads(Node& node, Expr x, int64_t heads);
Expr JoinHeads(Expr x);
// `past` may be null.
Expr AfterPast(Expr past, Expr x);

// Scaled products, in f32 at least. Several heads of queries may share one of keys and values.
Expr Scores(Node& node, Expr queries, Expr keys);
Expr Mix(Node& node, Expr probabilities, Expr values);

// The position along `dim` of a matrix of scores.
Expr PositionsIn(Expr scores, int64_t dim);
// Hides the keys that come after their query, which follows `past` others.
Expr Causal(Expr scores, Expr past);
Expr SoftCapped(Node& node, Expr scores);

// Turns pairs of the leading elements of each head. The angles are [batch or 1, position, pair].
Expr Rotate(Node& node, Expr x, Expr cosines, Expr sines, bool interleaved);
// The same with tables [position, pair], at `positions`.
Expr RotateAt(Node& node, Expr x, Expr cosines, Expr sines, Expr positions, bool interleaved);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_HEADS_H_
