// Sequences whose length only a run knows. Item::sequence then holds one of two forms:
//
//   stacked   The elements have one shape, and are the rows of one tensor.
//   ragged    They differ along Item::joined_dim, and one tensor joins them along it. An i64 vector
//             follows, with the start of each element and then the end of the last.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_OPEN_SEQUENCES_H_
#define MODELC_COMPILER_FRONTEND_ONNX_OPEN_SEQUENCES_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

Item StackedSequence(Value rows);
Item RaggedSequence(Value joined, int64_t dim, Value starts);
// An open sequence for elements of these sizes, but for `ragged_dim`, which may be kNoDim.
Item EmptySequence(Node& node, mlir::Type element, SizesRef sizes, int64_t ragged_dim);

// Of any sequence.
Size LengthOf(const Item& sequence);

// These take an open one.
Item Appended(Node& node, const Item& sequence, Value tensor);
Value TensorAt(Node& node, const Item& sequence, Value position);
// As ConcatFromSequence defines it.
Values Concatenated(Node& node, const Item& sequence, int64_t axis, bool is_new_axis);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_OPEN_SEQUENCES_H_
