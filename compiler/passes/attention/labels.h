// Names the dimensions of tensors with variables, so that a match need not care how they are moved.
//
// An Access is *labelled* if each coordinate is made of whole variables, as a number is made of
// digits, and no variable occurs twice. With 12 heads, [12·b + h, q, 0, k] is labelled. Reshapes,
// transposes and broadcasts lead from one labelled access to another.

#ifndef MODELC_COMPILER_PASSES_ATTENTION_LABELS_H_
#define MODELC_COMPILER_PASSES_ATTENTION_LABELS_H_

#include <optional>

#include "compiler/indexing/access.h"
#include "dialects/graph/builder.h"

namespace modelc::attention {

// One list after another.
template <typename... Points>
Point Concat(const Points&... points) {
  Point all;
  (llvm::append_range(all, PointRef(points)), ...);
  return all;
}

Sizes SizesOf(PointRef variables);

// Whether the lists have the same variables, in any order.
bool AreSame(PointRef a, PointRef b);

// The variables of a point that is labelled in this shape, from the most significant on.
std::optional<Point> VariablesOf(PointRef point, SizesRef shape);
inline std::optional<Point> VariablesOf(const Access& access) {
  return VariablesOf(access.point, graph::SizesOf(access.value));
}

// Whether it is labelled, with just these variables.
bool Has(const Access& access, PointRef variables);

// What a reshape, a transpose or a broadcast reads. It need not be labelled.
std::optional<Access> BeforeMove(const Access& access);

// Follows moves back for as long as they lead to labelled accesses.
Access BehindMoves(Access access);
// The same, and also conversions between floats: all of them, or only those that widen.
Access BehindConversions(Access access);
Access BehindWidening(Access access);

// A tensor with one dimension for each of `variables`, among which are all those of the access. A 0
// among them gives a dimension of size 1.
mlir::Value Arrange(graph::Builder& builder, const Access& access, PointRef variables);

// The reverse: `tensor` has a dimension for each of `variables`, and gets the shape and the element
// type of `like`.
mlir::Value ArrangeLike(graph::Builder& builder, mlir::Value tensor, PointRef variables,
                        const Access& like);

}  // namespace modelc::attention

#endif  // MODELC_COMPILER_PASSES_ATTENTION_LABELS_H_
