// Finds attention that ends in a given dot:
//
//   s = any element-wise ops on dot(q, k)       scales, masks, biases and caps
//   e = exp(s - max(s))
//   dot(e / sum(e) · factor, v)                 the factor is for dropout
//
// Exporters spell the moves between these in many ways. So the match follows one labelled element
// back from the second dot, and only compares the points at which it arrives.

#ifndef MODELC_COMPILER_PASSES_ATTENTION_FORWARD_MATCH_H_
#define MODELC_COMPILER_PASSES_ATTENTION_FORWARD_MATCH_H_

#include <memory>

#include "compiler/passes/attention/monomial.h"

namespace modelc::attention {

struct ForwardMatch {
  // `side` is the dot's operand in which the probabilities might be.
  static std::optional<ForwardMatch> Find(graph::DotOp second, int side);

  // The variables of the op's operands. Without any rows, it has a dimension of size 1 for them.
  Point OfQueries() const { return Concat(batch, rows.empty() ? Point(1) : rows); }
  Point OfScores() const { return Concat(batch, rows, key); }

  // Makes rows of the batch variables that neither the keys nor the values have, as when each of
  // their heads is repeated for a group of queries.
  void ShareRepeatedHeads();

  std::unique_ptr<IndexSpace> space;  // Owns the variables.
  Point batch, rows, columns;
  Index key, depth;

  Access queries, keys, values;  // Behind moves.
  Access products;               // The first dot.
  Access scores;
  Access largest, total;  // The two reductions.
  Access shares;          // The exponential.
  Monomial weights;       // What the second dot multiplies the values by.
  Monomial factor;        // The weights, without shares / total.
  // Whether the weights are 0 where they would be NaN, which is in all of a query's keys or none.
  // That condition is not in `factor`.
  bool zeroes_nan = false;
  Access output;  // The second dot.
};

// The operands of a dot whose result is labelled, if it sums over a single dimension, for which
// `depth` gives the variable from its size.
std::optional<std::array<Access, 2>> OperandsOf(graph::DotOp dot, PointRef point,
                                                llvm::function_ref<Index(Size)> depth);

// A dot's dimensions in one of its operands.
struct DotSide {
  static DotSide Of(graph::DotOp dot, int side);

  mlir::Value value;
  graph::Shape batch, free, depth;
};

// The result of a dot, given both its operands.
Access ResultOf(graph::DotOp dot, PointRef lhs, PointRef rhs);

// The dots that element-wise ops and moves lead back to from an access, which have all its
// variables. The nearest come first.
llvm::SmallVector<Access> DotsBehind(const Access& access);

}  // namespace modelc::attention

#endif  // MODELC_COMPILER_PASSES_ATTENTION_FORWARD_MATCH_H_
