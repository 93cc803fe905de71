// Tensors with a dimension whose size depends on data. item.h says how they are held.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_BOUNDS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_BOUNDS_H_

#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {

// Expands an operator that knows nothing of bounds, and says where they are in its results.
Items ExpandBounded(Node& node, const Operator& op);
// Makes a bounded result plain if its size turns out to be a constant.
void Settle(Node& node, Item& result);

void AssertSameSize(Node& node, Value first, Value second);

// Whether each place holds an element.
Expr IsPresent(graph::Builder& builder, const Item& item);
// The tensor with `filler` in the other places.
Expr Filled(graph::Builder& builder, const Item& item, double filler);
// An i64 scalar, and an i64 vector.
Expr RealCount(graph::Builder& builder, const Item& item);
Value RealShape(graph::Builder& builder, const Item& item);
// The same elements in row-major order, in a shape that has its own bound.
Value Rearranged(graph::Builder& builder, const Item& item, ShapeRef shape, const Bound& bound);
// With the elements at the start of the tensor, and no gaps between them.
Value Packed(graph::Builder& builder, const Item& item);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_BOUNDS_H_
