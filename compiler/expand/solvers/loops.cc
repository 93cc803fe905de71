#include "compiler/expand/solvers/loops.h"

#include <cmath>

#include "compiler/expand/bits.h"

namespace modelc::expand {
namespace {

// Starts from zeros, and sets each row or column in turn to what `line` makes of the earlier ones.
Tensor FillLines(const Tensor& like, int64_t dim,
                 llvm::function_ref<Tensor(Expr, const Tensor&)> line) {
  return Repeat(like.sizes()[dim].fixed(), {ZerosLike(like, like.sizes().drop_front().fixed())},
                [&](Expr index, const Tensors& so_far) {
                  return Tensors{WithLine(so_far[0], dim, index, line(index, so_far[0]))};
                })[0];
}

Expr SumOfParts(const Tensor& a) { return a.is_complex() ? Abs(a.re) + Abs(a.im) : Abs(a.re); }

struct Reflector {
  Tensor vector, tau;
  Tensor diagonal;  // What it leaves in its first row.
};

// The one that clears a column below row j. It comes from the scaled column: what remains of a
// matrix of low rank shrinks into the subnormals, which have too few digits for an orthogonal
// reflection.
Reflector ReflectorOf(const Tensor& whole, Expr j) {
  const Expr row = Position(whole, kRows);
  const Tensor column = Select(row < j, whole.re.Like(0), whole);
  const Expr scale = ScaleOf(column, kRows);
  const Tensor scaled = column / scale, head = Line(scaled, kRows, j);
  const Expr length = Sqrt(Sum(SquareOfEach(scaled), kRows).re);
  const Tensor beta = -CopySign(length, head.re);
  // All but the real part of the head must go.
  const Tensor unwanted(Select(row > j, column.re, 0), column.im);
  const Expr is_clear = Equal(Reduced<graph::MaxOp>(SumOfParts(unwanted), kRows), 0);
  const Tensor vector = Select(is_clear, whole.re.Like(0), scaled / (head - beta));
  return {Select(Equal(row, j), whole.re.Like(1), vector),
          Select(is_clear, length.Like(0), (beta - head) / beta),
          Select(is_clear, Line(column, kRows, j), beta * Tensor(scale))};
}

}  // namespace

Tensor CholeskyByColumns(const Tensor& a) {
  const Tensor factor = FillLines(a, kColumns, [&](Expr j, const Tensor& so_far) {
    const Tensor column = Line(a, kColumns, j) - Product(so_far, Adjoint(Line(so_far, kRows, j)));
    const Expr pivot = Line(column, kRows, j).re, root = Sqrt(Select(pivot > 0, pivot, NAN));
    const Expr row = Position(column, kRows);
    return Select(row > j, column / root, Select(Equal(row, j), root, 0));
  });
  const int64_t last = HeightOf(a) - 1;  // A bad pivot's NaN reaches every later one.
  return NanWhere(IsNan(Block(factor, last, 1, last, 1).re), factor);
}

// x·a = b is aᵀ·xᵀ = bᵀ, and an upper system is a lower one read backwards.
Tensor SolveByRows(Tensor a, const Tensor& b, TriangularSystem system) {
  auto in_order = [&](const Tensor& matrix, ShapeRef dims) {
    return system.runs_forwards()
               ? matrix
               : matrix.Map([&](Expr part) { return matrix.builder().Reverse(part, dims); });
  };
  auto sided = [&](const Tensor& matrix) { return system.left_side ? matrix : Flipped(matrix); };
  if (system.conjugated) a = Conjugate(a);
  a = in_order(system.transposed == system.left_side ? Flipped(a) : a, {kRows, kColumns});
  const Expr row = Position(a, kRows), column = Position(a, kColumns);
  a = Select(row < column, a.re.Like(0),
             system.unit_diagonal ? Select(Equal(row, column), a.re.Like(1), a) : a);
  const Tensor sides = in_order(sided(b), kRows);
  const Tensor unknowns = FillLines(sides, kRows, [&](Expr i, const Tensor& so_far) {
    const Tensor coefficients = Line(a, kRows, i);
    return (Line(sides, kRows, i) - Product(coefficients, so_far)) /
           Line(coefficients, kColumns, i);
  });
  return sided(in_order(unknowns, kRows));
}

Tensors LuByColumns(const Tensor& a) {
  const int64_t height = HeightOf(a), steps = std::min(height, WidthOf(a));
  auto in_order = [&](int64_t count) {
    return Iota(a.builder(), DType::kI32, {a.sizes()[0], count, 1}, kRows);
  };
  auto eliminate = [&](Expr j, const Tensors& state) {
    const Expr row = in_order(height), size = SumOfParts(Line(state[0], kColumns, j));
    // NaN counts as 0, and rows above j as less.
    const Expr key = Select(row < j, -1, Select(size > 0, size, 0));
    const Expr is_largest = Equal(key, Reduced<graph::MaxOp>(key, kRows));
    const Expr pivot = Reduced<graph::MinOp>(Select(is_largest, row, height), kRows);
    auto pivot_row_of = [&](const Tensor& matrix) { return TakeRows(matrix, AsVector(pivot).re); };
    auto swapped = [&](const Tensor& matrix) {
      return Select(Equal(row, j), pivot_row_of(matrix),
                    Select(Equal(row, pivot), Line(matrix, kRows, j), matrix));
    };
    const Tensor matrix = swapped(state[0]), upper = pivot_row_of(state[0]);
    const Tensor divisor = Line(upper, kColumns, j), own = swapped(Line(state[0], kColumns, j));
    const Tensor multipliers = Select(Equal(SumOfParts(divisor), 0), own, own / divisor);
    const Expr column = Position(upper, kColumns);
    const Tensor below = Select(column > j, matrix - multipliers * upper,
                                Select(Equal(column, j), multipliers, matrix));
    return Tensors{Select(row > j, below, matrix), WithLine(state[1], kRows, j, pivot),
                   swapped(state[2])};
  };
  const Tensors last = Repeat(steps, {a, in_order(steps), in_order(height)}, eliminate);
  return {last[0], AsVector(last[1]), AsVector(last[2])};
}

Tensors QrByColumns(const Tensor& a) {
  const int64_t steps = std::min(HeightOf(a), WidthOf(a));
  auto reflect = [&](Expr j, const Tensors& state) {
    const Tensor &matrix = state[0], own = Line(matrix, kColumns, j);
    const auto [vector, tau, diagonal] = ReflectorOf(own, j);
    const Expr row = Position(own, kRows), column = Position(matrix, kColumns);
    const Tensor reflected =
        matrix - Conjugate(tau) * vector * Sum(Conjugate(vector) * matrix, kRows);
    const Tensor packed = Select(row > j, vector, Select(Equal(row, j), diagonal, own));
    return Tensors{Select(column > j, reflected, Select(Equal(column, j), packed, matrix)),
                   WithLine(state[1], kRows, j, tau)};
  };
  const Tensors last = Repeat(steps, {a, ZerosLike(a, {steps, 1})}, reflect);
  return {last[0], AsVector(last[1])};
}

}  // namespace modelc::expand
