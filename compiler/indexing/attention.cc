#include "compiler/indexing/attention.h"

namespace modelc {

Attention::Attention(mlir::Operation* op) : op(op) {
  auto read = [&](auto typed) {
    queries = typed.getQueries();
    keys = typed.getKeys();
    values = typed.getValues();
    visible = typed.getVisible();
    extras = typed.getExtras();
    if (typed.getHiddenScore()) hidden_score = typed.getHiddenScoreAttr().getValueAsDouble();
  };
  if (auto gradient = mlir::dyn_cast<graph::AttentionGradientOp>(op)) {
    read(gradient);
    output_gradient = gradient.getOutputGradient();
    largest = gradient.getLargest();
  } else {
    read(mlir::cast<graph::AttentionOp>(op));
  }
  batch = Sizes(graph::SizesOf(keys).drop_back(2));
  rows = Sizes(graph::SizesOf(queries).drop_front(batch.size()).drop_back());
  query_count = graph::Product(rows);
  key_count = graph::SizesOf(keys)[batch.size()];
  key_width = graph::SizesOf(keys).back().fixed();
  value_width = graph::SizesOf(values).back().fixed();
}

Point Attention::OfQuery(PointRef member, const Index& query) const {
  Point point(member);
  point.append(Delinearize(query, rows));
  return point;
}

Point Attention::OfQuery(PointRef member, const Index& query, const Index& column) const {
  Point point = OfQuery(member, query);
  point.push_back(column);
  return point;
}

Point Attention::OfKey(PointRef member, const Index& key, const Index& column) {
  Point point(member);
  point.append({key, column});
  return point;
}

std::optional<unsigned> Attention::GradientOf(int64_t operand) const {
  const graph::ShapeRef of = mlir::cast<graph::AttentionGradientOp>(op).getOf();
  const auto* found = llvm::find(of, operand);
  return found == of.end() ? std::nullopt : std::optional<unsigned>(found - of.begin());
}

mlir::ResultRange Attention::StoredTerms() const {
  return op->getResults().drop_front(mlir::cast<graph::AttentionGradientOp>(op).getOf().size());
}

double Attention::SettlingScore() const {
  constexpr double kVanishing = 128;  // In f32, exp(-128) is 0.
  return hidden_score.value_or(-INFINITY) + kVanishing;
}

Size Attention::ExactFlops() const {
  // Each product takes two operations for each score and each element of one width.
  int64_t widths = key_width + value_width;
  if (is_gradient()) {
    for (int64_t operand : mlir::cast<graph::AttentionGradientOp>(op).getOf())
      widths += operand == kValues ? value_width : key_width;
  }
  return batch_count() * query_count * key_count * (2 * widths);
}

}  // namespace modelc
