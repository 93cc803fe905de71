// Matrix products, Einstein sums and determinants.

#include "compiler/frontend/onnx/contraction.h"
#include "compiler/frontend/onnx/operators.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc::onnx {
namespace {

// A factor of an Einstein sum. Its dimensions of size 1 are dropped, and so broadcast for free.
struct Term {
  int64_t DimOf(int64_t label) const { return llvm::find(labels, label) - labels.begin(); }
  bool Has(int64_t label) const { return llvm::is_contained(labels, label); }

  Expr value;
  Shape labels;
};

// Takes the diagonal where a label comes twice.
Term TermOf(Expr value, ShapeRef labels) {
  Term term{value};
  Sizes shape;
  Shape window;
  for (auto [label, size] : llvm::zip(labels, value.sizes())) {
    if (size != 1 && !term.Has(label)) {
      term.labels.push_back(label);
      shape.push_back(size);
    }
    window.push_back(size == 1 ? graph::kNoDim : term.DimOf(label));
  }
  if (graph::Product(shape) == ElementCount(value)) return {value.Reshaped(shape), term.labels};
  Expr offset =
      value.With(value.builder->Splat(0, value.builder->op_builder().getI64Type(), shape));
  for (auto [dim, stride] : llvm::zip(window, graph::RowMajorStrides(value.sizes()))) {
    if (dim != graph::kNoDim)
      offset = offset + expand::Iota(*value.builder, DType::kI64, shape, dim) * stride;
  }
  return {Take(value.Reshaped(ElementCount(value)), 0, offset), term.labels};
}

Term SumOut(const Term& term, ShapeRef kept) {
  Term result;
  Shape dims;
  for (auto [dim, label] : llvm::enumerate(term.labels))
    llvm::is_contained(kept, label) ? result.labels.push_back(label) : dims.push_back(dim);
  result.value = dims.empty() ? term.value : As(Sum(term.value.Widened(), dims), term.value);
  return result;
}

Term Multiply(Term a, Term b, ShapeRef kept) {
  a = SumOut(a, Join(kept, b.labels));
  b = SumOut(b, Join(kept, a.labels));
  graph::DotDims dims;
  Shape batch, free;
  for (auto [dim, label] : llvm::enumerate(a.labels)) {
    const bool stays = llvm::is_contained(kept, label);
    if (stays) (b.Has(label) ? batch : free).push_back(label);
    if (!b.Has(label)) continue;
    (stays ? dims.lhs_batch : dims.lhs_contracting).push_back(dim);
    (stays ? dims.rhs_batch : dims.rhs_contracting).push_back(b.DimOf(label));
  }
  llvm::copy_if(b.labels, std::back_inserter(free), [&](int64_t label) { return !a.Has(label); });
  return {a.value.With(a.value.builder->Dot(a.value, b.value, dims)), Join(batch, free)};
}

// Letters are their own labels. An ellipsis of `spare` dimensions has the labels -spare to -1.
std::optional<Shape> LabelsOf(llvm::StringRef text, int64_t spare) {
  Shape labels;
  for (bool had_ellipsis = false; !text.empty();) {
    if (!had_ellipsis && text.consume_front("...")) {
      had_ellipsis = true;
      labels.append(Sequence(-spare, 0));
    } else if (llvm::isAlpha(text[0])) {
      labels.push_back(text[0]);
      text = text.drop_front();
    } else {
      return std::nullopt;
    }
  }
  return labels;
}

Values Einsum(Node& node) {
  std::string equation = node.String("equation", "");
  std::erase(equation, ' ');
  const std::string misfit = "has an equation that does not fit its inputs: " + equation;
  auto malformed = [&] { return node.Invalid(misfit); };
  const auto [left, right] = llvm::StringRef(equation).split("->");
  const auto texts = llvm::to_vector(llvm::split(left, ','));
  const Values inputs = node.AllInputs();
  if (texts.size() != inputs.size()) return malformed();
  std::map<int64_t, Size> sizes;
  std::map<int64_t, int64_t> uses;
  llvm::SmallVector<Term> terms;
  for (auto [text, input] : llvm::zip(texts, inputs)) {
    const std::optional<Shape> labels =
        LabelsOf(text, RankOf(input) - llvm::count_if(text, llvm::isAlpha));
    if (!labels || std::ssize(*labels) != RankOf(input)) return malformed();
    for (auto [label, size] : llvm::zip(*labels, SizesOf(input))) {
      Size& known = sizes.try_emplace(label, size).first->second;
      if (known != 1 && size != 1 && !node.ExpectEqual(known, size, misfit)) return {};
      if (size != 1) known = size;
      ++uses[label];
    }
    terms.push_back(TermOf(node.Wrap(input), *labels));
  }
  std::optional<Shape> output = LabelsOf(right, sizes.empty() ? 0 : -sizes.begin()->first);
  if (!output) return malformed();
  for (auto [label, count] : uses) {
    if (left.size() == equation.size() && (label < 0 || count == 1)) output->push_back(label);
  }
  Term result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    Shape kept = *output;
    for (const Term& later : llvm::drop_begin(terms, next + 1)) kept.append(later.labels);
    result = Multiply(result, terms[next], kept);
  }
  result = SumOut(result, *output);
  if (!node.ok()) return {};
  Shape order;
  Sizes shape;
  for (int64_t label : *output) {
    if (!sizes.contains(label) || llvm::count(*output, label) > 1) return malformed();
    if (result.Has(label)) order.push_back(result.DimOf(label));
    shape.push_back(result.Has(label) ? result.value.sizes()[result.DimOf(label)] : 1);
  }
  return {Transposed(result.value, order).Reshaped(shape)};
}

Value BroadcastingProduct(Node& node, Value a, Value b) {
  const int64_t a_rank = RankOf(a), b_rank = RankOf(b);
  const int64_t b_depth = std::max<int64_t>(b_rank - 2, 0);
  if (a_rank == 1 || b_rank <= 2) return node.Dot(a, b, {{}, {}, {a_rank - 1}, {b_depth}});
  // A batch dimension that one side lacks is a free dimension of the other, so nothing is repeated.
  const Sizes batch = node.CommonShape(SizesOf(a).drop_back(2), SizesOf(b).drop_back(2));
  if (!node.ok()) return a;
  const int64_t rank = std::ssize(batch) + 2;
  // An open size that is at most 1, such as that of x[:1], is broadcast as in any other operator.
  for (Value* operand : {&a, &b}) {
    Sizes grown(SizesOf(*operand));
    for (auto [size, common] :
         llvm::zip(llvm::drop_begin(llvm::reverse(grown), 2), llvm::reverse(batch))) {
      if (size.is_open() && size.most() <= 1) size = common;
    }
    *operand = node.BroadcastTo(*operand, grown);
  }
  const Sizes a_full = Join(Shape(rank - a_rank, 1), SizesOf(a)),
              b_full = Join(Shape(rank - b_rank, 1), SizesOf(b));
  Shape shared, a_free, b_free;
  for (int64_t dim = 0; dim < rank - 2; ++dim) {
    const bool a_lacks = a_full[dim] == 1, b_lacks = b_full[dim] == 1;
    (a_lacks == b_lacks ? shared : b_lacks ? a_free : b_free).push_back(dim);
  }
  const Shape a_dims = graph::OtherDims(rank, b_free), b_dims = graph::OtherDims(rank, a_free);
  graph::DotDims dims{{}, {}, {std::ssize(a_dims) - 1}, {std::ssize(b_dims) - 2}};
  for (int64_t dim : shared) {
    dims.lhs_batch.push_back(llvm::find(a_dims, dim) - a_dims.begin());
    dims.rhs_batch.push_back(llvm::find(b_dims, dim) - b_dims.begin());
  }
  const Value lhs = node.Reshape(a, graph::Pick(a_full, a_dims));
  const Value product = node.Dot(lhs, node.Reshape(b, graph::Pick(b_full, b_dims)), dims);
  return node.Transpose(
      product, graph::InversePermutation(Join(shared, a_free, rank - 2, b_free, rank - 1)));
}

Values MatMul(Node& node) {
  const Expr a = node.In(0), b = node.In(1);
  if (a.rank() == 0 || b.rank() == 0) return node.Invalid("cannot multiply a scalar");
  return {Contract(node, a.sizes().back(), b.rank() > 1 ? b.rank() - 1 : graph::kNoDim, -1,
                   [&](Value lhs, Value rhs) { return BroadcastingProduct(node, lhs, rhs); })};
}

Values Gemm(Node& node) {
  if (!node.HasRanks({node.opset() < 29 ? 2 : -1, 2})) return {};
  const int64_t rank = node.In(0).rank();
  if (rank == 0) return node.Invalid("cannot multiply a scalar");
  const double alpha = node.Float("alpha", 1), beta = node.Float("beta", 1);
  if (!node.In(0).is_float() && (alpha != std::trunc(alpha) || beta != std::trunc(beta)))
    return node.Unsupported("integers that are scaled by a fraction");
  const int64_t a_depth = node.Flag("transA") && rank > 1 ? rank - 2 : rank - 1,
                b_depth = node.Flag("transB") ? 1 : 0;
  const Expr y =
      Contract(node, node.In(0).sizes()[a_depth], 1 - b_depth, -1,
               [&](Value a, Value b) { return node.Dot(a, b, {{}, {}, {a_depth}, {b_depth}}); }) *
      alpha;
  if (!node.Input(2) || beta == 0) return {y};
  // A product would be folded, and the bias could then not be replaced.
  const Expr bias = beta == 1 ? node.In(2) : node.In(2) * beta;
  return {node.Add(y.value, node.BroadcastTo(bias, y.sizes()))};
}

// Gaussian elimination, with the largest element of each column as its pivot.
Values Det(Node& node) {
  const Expr x = node.In(0);
  const int64_t rows = x.rank() - 2, columns = rows + 1;
  constexpr const char* kNotSquare = "needs square matrices";
  if (rows < 0 || !node.ExpectEqual(x.sizes()[rows], x.sizes()[columns], kNotSquare))
    return node.Invalid(kNotSquare);
  const Expr start = x.With(node.Fit(x, Replaced(x.sizes(), columns, x.sizes()[rows]))).Widened(),
             ones = node.Number(1, start.dtype(), x.sizes().drop_back(2));
  const Values end = Repeat(
      node.Number(x.sizes()[rows], DType::kI64), {start, ones}, [&](Expr k, ValueRange state) {
        const Expr a = x.With(state[0]), column = Row(a, columns, k);
        const Expr row = expand::Iota(node, DType::kI64, column.sizes(), rows);
        const Expr best = IndexOf(IsLargest(Select(row >= k, Abs(column), -1), rows), rows);
        const Expr partner = Unreduce(best, row, rows);
        const Expr source = Select(Equal(row, k), partner, Select(Equal(row, partner), k, row));
        const Expr swapped = TakeAlong(a, rows, Unreduce(source, a, columns));
        const Expr top = Row(swapped, rows, k), pivot = Row(top, rows, k);
        const Expr factors =
            Row(swapped, columns, k) / Unreduce(Select(Equal(pivot, 0), 1, pivot), row, rows);
        const Expr rest =
            Unreduce(Select(row > k, factors, 0), a, columns) * Unreduce(top, a, rows);
        return Values{swapped - rest, x.With(state[1]) * Select(Equal(best, k), pivot, -pivot)};
      });
  return {As(x.With(end[1]), x)};
}

constexpr Operator kOperators[] = {
    {"Det", 1, Det},
    {"Einsum", 1, Einsum},
    {"Gemm", 2, Gemm},
    {"MatMul", 2, MatMul},
};

}  // namespace

Operators ProductOperators() { return kOperators; }

}  // namespace modelc::onnx
