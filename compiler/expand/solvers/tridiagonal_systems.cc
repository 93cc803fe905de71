// A row here is its three coefficients from the current column on, and then its right-hand sides.

#include "compiler/expand/solvers/tridiagonal_systems.h"

namespace modelc::expand {
namespace {

constexpr int64_t kCoefficients = 3;

Tensor Coefficient(const Tensor& rows, int64_t number) { return rows.Sliced(kColumns, number, 1); }

// The same row from the next column on.
Tensor Advanced(const Tensor& row) {
  return Padded(row.Sliced(kColumns, 1, kCoefficients - 1), kColumns, 0, 1)
      .Joined(From(row, kColumns, kCoefficients), kColumns);
}

// The rows of the upper triangular system.
Tensor Eliminated(const Tensor& rows) {
  const int64_t last = HeightOf(rows) - 1;
  auto eliminate = [&](Expr i, const Tensors& state) {
    const Tensor &row = state[0], below = Line(rows, kRows, i + 1);
    const Expr swaps = SizeOfEach(Coefficient(below, 0)) > SizeOfEach(Coefficient(row, 0));
    const Tensor pivot = Select(swaps, below, row), other = Select(swaps, row, below);
    const Tensor lead = Coefficient(other, 0);
    const Tensor factor = Select(Equal(SizeOfEach(lead), 0), lead, lead / Coefficient(pivot, 0));
    return Tensors{Advanced(other - factor * pivot), WithLine(state[1], kRows, i, pivot)};
  };
  const Tensor first = Advanced(rows.Sliced(kRows, 0, 1));
  if (last == 0) return first;
  const Tensors state = Repeat(last, {first, ZerosLike(rows, {last, WidthOf(rows)})}, eliminate);
  return state[1].Joined(state[0], kRows);
}

Tensor Perturbed(const Tensor& upper) {
  const Tensor pivots = Coefficient(upper, 0);
  const Expr largest = Reduced<graph::MaxOp>(SizeOfEach(upper.Sliced(kColumns, 0, kCoefficients)),
                                             {kRows, kColumns});
  const Expr least = Max(largest * Epsilon(upper), Tiny(upper));
  return Select(SizeOfEach(pivots) < least, Tensor(Select(pivots.re < 0, -least, least)), pivots)
      .Joined(From(upper, kColumns, 1), kColumns);
}

Tensor Substituted(const Tensor& upper) {
  const int64_t count = HeightOf(upper), sides = WidthOf(upper) - kCoefficients;
  // The state is the two unknowns that follow the row's own, and all that have been found.
  auto substitute = [&](Expr step, const Tensors& state) {
    const Expr i = count - 1 - step;
    const Tensor row = Line(upper, kRows, i);
    const Tensor unknown = (From(row, kColumns, kCoefficients) - Coefficient(row, 1) * state[0] -
                            Coefficient(row, 2) * state[1]) /
                           Coefficient(row, 0);
    return Tensors{unknown, state[0], WithLine(state[2], kRows, i, unknown)};
  };
  const Tensor zeros = ZerosLike(upper, {1, sides});
  return Repeat(count, {zeros, zeros, ZerosLike(upper, {count, sides})}, substitute)[2];
}

}  // namespace

Tensor TridiagonalSolve(const Diagonals& matrix, const Tensor& sides, bool perturbs) {
  if (graph::ElementCount(sides.re) == 0) return sides;
  const Tensor right = AsColumn(matrix.right);
  const Tensor rows =
      AsColumn(matrix.left)
          .Joined(AsColumn(matrix.middle), kColumns)
          .Joined(Select(Position(right, kRows) < HeightOf(right) - 1, right, right.re.Like(0)),
                  kColumns)
          .Joined(sides, kColumns);
  const Tensor upper = perturbs ? Perturbed(Eliminated(rows)) : Eliminated(rows);
  const Expr is_singular = Reduced<graph::OrOp>(Equal(SizeOfEach(Coefficient(upper, 0)), 0), kRows);
  return NanWhere(is_singular, Substituted(upper));
}

}  // namespace modelc::expand
