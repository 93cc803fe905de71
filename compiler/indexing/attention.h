// What graph.attention and graph.attention_gradient have in common, as a batch of matrices.
//
// The rows of the queries may be several dimensions. A *query* is a position among all of them.

#ifndef MODELC_COMPILER_INDEXING_ATTENTION_H_
#define MODELC_COMPILER_INDEXING_ATTENTION_H_

#include <optional>

#include "compiler/indexing/index.h"
#include "dialects/graph/ops.h"

namespace modelc {

struct Attention {
  // The operands that can have gradients, by number.
  static constexpr int64_t kQueries = 0, kKeys = 1, kValues = 2;

  explicit Attention(mlir::Operation* op);

  bool is_gradient() const { return output_gradient != nullptr; }
  Size batch_count() const { return graph::Product(batch); }

  // The points of tensors with a value for each query, with a row for each query, and with a row
  // for each key. `member` is a point of the batch.
  Point OfQuery(PointRef member, const Index& query) const;
  Point OfQuery(PointRef member, const Index& query, const Index& column) const;
  static Point OfKey(PointRef member, const Index& key, const Index& column);

  // The number of the result that is the gradient of this operand, if there is one.
  std::optional<unsigned> GradientOf(int64_t operand) const;
  // The results of a gradient that are its terms themselves.
  mlir::ResultRange StoredTerms() const;

  // If a query's largest score is above this, the keys outside its visible range have shares of 0.
  double SettlingScore() const;

  Size ExactFlops() const;
  // At the typical sizes.
  double Flops() const { return ExactFlops().typical(); }

  mlir::Operation* op;
  mlir::Value queries, keys, values;
  mlir::Value output_gradient, largest;  // Null unless it is a gradient.
  mlir::ValueRange visible, extras;
  std::optional<double> hidden_score;
  Sizes batch, rows;
  Size query_count, key_count;
  int64_t key_width = 0, value_width = 0;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_ATTENTION_H_
