#include "compiler/frontend/onnx/open_sequences.h"

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/counts.h"

namespace modelc::onnx {
namespace {

using graph::kNoDim;

// `tensor` after `earlier`, along `dim`. An empty sequence takes on the tensor's other sizes.
Value JoinedAlong(Node& node, Value earlier, Value tensor, int64_t dim, Size length) {
  if (RankOf(earlier) != RankOf(tensor) || ElementOf(earlier) != ElementOf(tensor)) {
    node.Unsupported("a sequence of open length whose elements differ in rank or type");
    return earlier;
  }
  const Sizes sizes = Replaced(SizesOf(tensor), dim, SizesOf(earlier)[dim]);
  for (auto [have, want] : llvm::zip(SizesOf(earlier), sizes)) {
    node.Require(MaxSize(-length, MinSize(have - want, want - have)),
                 "the elements of a sequence of open length may differ in only one size");
  }
  return node.Concat({node.Reshape(earlier, sizes), tensor}, dim);
}

}  // namespace

Item StackedSequence(Value rows) {
  Item item = Item::OfSequence({rows});
  item.joined_dim = kNoDim;
  return item;
}

Item RaggedSequence(Value joined, int64_t dim, Value starts) {
  Item item = Item::OfSequence({joined, starts});
  item.joined_dim = dim;
  return item;
}

Item EmptySequence(Node& node, mlir::Type element, SizesRef sizes, int64_t ragged_dim) {
  if (ragged_dim == kNoDim) return StackedSequence(node.Splat(0, element, Join(Size(0), sizes)));
  return RaggedSequence(node.Splat(0, element, Replaced(sizes, ragged_dim, Size(0))), ragged_dim,
                        node.Number(0, DType::kI64, {1}));
}

Size LengthOf(const Item& sequence) {
  if (!sequence.joined_dim) return sequence.sequence->size();
  const Size rows = SizesOf(sequence.sequence->back())[0];
  return sequence.joined_dim == kNoDim ? rows : rows - 1;
}

Item Appended(Node& node, const Item& sequence, Value tensor) {
  const Values& held = *sequence.sequence;
  const int64_t dim = *sequence.joined_dim;
  if (dim == kNoDim) {
    const Value row = node.Reshape(tensor, Join(Size(1), SizesOf(tensor)));
    return StackedSequence(JoinedAlong(node, held[0], row, 0, LengthOf(sequence)));
  }
  const Value joined = JoinedAlong(node, held[0], tensor, dim, LengthOf(sequence));
  if (!node.ok()) return sequence;
  const Value end = node.Reshape(node.SizeValue(SizesOf(joined)[dim]), {1});
  return RaggedSequence(joined, dim, node.Concat({held[1], end}, 0));
}

Value TensorAt(Node& node, const Item& sequence, Value position) {
  const Expr all = node.Wrap(sequence.sequence->front());
  const Expr index = CheckedIndices(node, node.Reshape(position, {}), LengthOf(sequence));
  const int64_t dim = *sequence.joined_dim;
  if (dim == kNoDim) return Row(all, 0, index);
  const Expr starts = node.Wrap(sequence.sequence->back()), start = Row(starts, 0, index);
  const Size size = Counted(node, Row(starts, 0, index + 1) - start, all.sizes()[dim], "element");
  Values corner(all.rank());
  corner[dim] = start;
  return node.DynamicSlice(all, corner, Replaced(all.sizes(), dim, size));
}

Values Concatenated(Node& node, const Item& sequence, int64_t axis, bool is_new_axis) {
  const Expr all = node.Wrap(sequence.sequence->front());
  node.Require(LengthOf(sequence) - 1, "the sequence is empty");
  if (sequence.joined_dim != kNoDim) {
    if (!is_new_axis && node.Axis(axis, all.rank()) == sequence.joined_dim) return {all};
    return node.Unsupported("a sequence of open length whose elements differ along another axis");
  }
  const int64_t dim = node.Axis(axis, all.rank() - (is_new_axis ? 0 : 1));
  const Expr moved = Moved(all, 0, dim);
  if (is_new_axis || !node.ok()) return {moved};
  return {moved.Reshaped(
      Replaced(all.sizes().drop_front(), dim, all.sizes()[0] * all.sizes()[dim + 1]))};
}

}  // namespace modelc::onnx
