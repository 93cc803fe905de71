// A round rotates each index of the first half with its partner in the second, and then changes the
// partners. A sweep is the n - 1 rounds in which all pairs meet. Sweeps repeat until every matrix
// has converged.

#include "compiler/expand/solvers/jacobi.h"

#include <cmath>

#include "compiler/expand/bits.h"

namespace modelc::expand {
namespace {

// Convergence is quadratic in the end, and takes 5 to 20 sweeps.
constexpr int kMostSweeps = 100;

std::pair<Tensor, Tensor> Halves(const Tensor& a) {
  const int64_t half = HeightOf(a) / 2;
  return {a.Sliced(kRows, 0, half), From(a, kRows, half)};
}

// Columns with an element for each pair of indices.
struct Rotations {
  Tensor OfRows(const Tensor& matrix) const {
    const auto [top, bottom] = Halves(matrix);
    return (top - (drop * top + sine * bottom))
        .Joined(bottom + (Conjugate(sine) * top - drop * bottom), kRows);
  }

  Tensor sine;
  // 1 - cosine. Rounding a small angle's cosine to 1 would lengthen the vectors in every round.
  Tensor drop;
  Expr shift;  // What moves from the pair's first diagonal element to its second.
};

// For the matrices [[first, coupling], [coupling*, second]].
Rotations Diagonalising(Expr first, Expr second, const Tensor& coupling, Expr skips) {
  const Expr size = SizeOfEach(coupling), gap = (second - first) * 0.5;
  const Expr tangent = Select(skips, 0, size / (gap + CopySign(SizeOfEach({gap, size}), gap)));
  const Expr cosine = 1 / Sqrt(1 + tangent * tangent), sine = tangent * cosine;
  const Tensor phase = Select(skips, size.Like(1), coupling / size);
  return {phase * Tensor(sine), sine * sine / (1 + cosine), tangent * size};
}

// As in a round-robin tournament, index 0 stays and the others move around a ring. After a sweep,
// every index is back in its place.
Tensor WithNextPartners(const Tensor& a, int64_t dim) {
  const int64_t half = a.sizes()[dim].fixed() / 2;
  if (half == 1) return a;
  return a.Map([&](Expr part) {
    const Builder::Values pieces = {
        part.Sliced(dim, 0, 1), part.Sliced(dim, half, 1), part.Sliced(dim, 1, half - 2),
        part.Sliced(dim, half + 1, half - 1), part.Sliced(dim, half - 1, 1)};
    return a.builder().Concat(pieces, dim);
  });
}

Tensor WithEvenSize(const Tensor& a, int64_t dim) {
  return Padded(a, dim, 0, a.sizes()[dim].fixed() % 2);
}

// Repeats `sweep`, which adds to its results whether each matrix is unfinished, as [batch, 1, 1].
// That is also the last of what this gives.
Tensors Converge(Tensors state, llvm::function_ref<Tensors(const Tensors&)> sweep) {
  Builder& builder = state[0].builder();
  const mlir::Type flag = builder.op_builder().getI1Type();
  state.emplace_back(builder, builder.Splat(1, flag, {state[0].sizes()[0], 1, 1}));
  state.emplace_back(builder, builder.Splat(0, builder.op_builder().getI32Type()));
  auto goes_on = [&](const Tensors& now) {
    const Expr is_unfinished = now[now.size() - 2].re;
    return Reduced<graph::OrOp>(is_unfinished, 0).Reshaped({}) & (now.back().re < kMostSweeps);
  };
  state = While(state, goes_on, [&](Tensors now) {
    const Expr sweeps = now.pop_back_val().re;
    now.pop_back();
    Tensors next = sweep(now);
    next.push_back(sweeps + 1);
    return next;
  });
  state.pop_back();
  return state;
}

// The positions that sort a column, as [batch, rows].
Expr OrderOf(Expr keys, bool descending) {
  const Expr flat = AsVector(keys).re;
  auto precedes = [&](mlir::ValueRange first, mlir::ValueRange second) {
    const Expr a = keys.With(first[0]), b = keys.With(second[0]);
    return Builder::Values{descending ? a > b : a < b};
  };
  return keys.With(keys.builder->Sort(flat.value, 1, flat.sizes()[1].fixed(), precedes));
}

Tensor SortedValues(Expr values, Expr order, const Tensor& is_unfinished) {
  return AsVector(NanWhere(is_unfinished.re, TakeRows(values, order)));
}

// The state is a Hermitian matrix, and the product of the rotations so far.
Tensors TwoSidedRound(Expr, const Tensors& state) {
  const Tensor& a = state[0];
  const int64_t half = HeightOf(a) / 2;
  const auto [first, second] = Halves(Diagonal(a.re));
  const Tensor coupling = Diagonal(a, half);
  const Rotations rotations =
      Diagonalising(first.re, second.re, coupling, SizeOfEach(coupling) < Tiny(a) / Epsilon(a));
  const Tensor diagonal =
      Tensor(first.re - rotations.shift).Joined(second.re + rotations.shift, kRows);
  const Expr row = Position(a, kRows), column = Position(a, kColumns);
  const Tensor rotated = Select(Equal(row, column), diagonal,
                                Select(Equal(Abs(row - column), half), a.re.Like(0),
                                       rotations.OfRows(Adjoint(rotations.OfRows(a)))));
  return {WithNextPartners(WithNextPartners(rotated, kRows), kColumns),
          WithNextPartners(rotations.OfRows(state[1]), kRows)};
}

// Rotates rows until their first `width` elements are orthogonal. It gives them as Converge does.
Tensors OrthogonaliseRows(const Tensor& matrix, int64_t width) {
  const double epsilon = Epsilon(matrix);
  auto one_sided_round = [&](Expr, const Tensors& state) {
    const auto [top, bottom] = Halves(state[0].Sliced(kColumns, 0, width));
    const Expr first = Sum(SquareOfEach(top), kColumns).re;
    const Expr second = Sum(SquareOfEach(bottom), kColumns).re;
    const Tensor coupling = Sum(top * Conjugate(bottom), kColumns);
    // A row that the others span shrinks for ever, and never becomes orthogonal to them.
    const Expr cosine = Select(Min(first, second) < std::pow(epsilon, 4), 0,
                               SizeOfEach(coupling) / Sqrt(first) / Sqrt(second));
    const Rotations rotations = Diagonalising(first, second, coupling, cosine <= epsilon);
    return Tensors{WithNextPartners(rotations.OfRows(state[0]), kRows),
                   Max(state[1].re, Reduced<graph::MaxOp>(cosine, kRows))};
  };
  return Converge({WithEvenSize(matrix, kRows)}, [&](const Tensors& state) {
    const Tensors swept =
        Repeat(HeightOf(state[0]) - 1, {state[0], ZerosLike(matrix.re, {1, 1})}, one_sided_round);
    // Rounding leaves a cosine that grows with the root of the number of terms.
    return Tensors{swept[0], swept[1].re > (4 + std::sqrt(width)) * epsilon};
  });
}

Expr LengthsOfRows(const Tensor& a) {
  const Expr scale = ScaleOf(a, kColumns);
  return scale * Sqrt(Sum(SquareOfEach(a / scale), kColumns).re);
}

}  // namespace

Tensors JacobiEigh(const Tensor& a) {
  const Tensor even = WithEvenSize(WithEvenSize(a, kRows), kColumns);
  const int64_t size = HeightOf(a), even_size = HeightOf(even);
  const Tensors last =
      Converge({even, IdentityLike(a, even_size, even_size)}, [&](const Tensors& state) {
        Tensors swept = Repeat(even_size - 1, state, TwoSidedRound);
        const Expr sizes = SizeOfEach(swept[0]);
        const Expr is_diagonal = Equal(Position(even, kRows), Position(even, kColumns));
        auto largest = [](Expr x) { return Reduced<graph::MaxOp>(x, {kRows, kColumns}); };
        swept.push_back(largest(Select(is_diagonal, 0, sizes)) >
                        Min(largest(sizes), 1) * (Epsilon(a) / even_size));
        return swept;
      });
  const Expr values = Diagonal(last[0].re).re.Sliced(kRows, 0, size);
  const Expr order = OrderOf(values, /*descending=*/false);
  return {SortedValues(values, order, last[2]),
          Adjoint(TakeRows(last[1].Sliced(kColumns, 0, size), order))};
}

// With A = Q·R, rotations J make the rows of J·R orthogonal, so that J·R = S·Vᴴ and U = Q·Jᴴ. Rows
// of no length have no direction, so V is the orthonormal factor of a second QR.
Tensors JacobiSvd(const Tensor& a, bool needs_vectors) {
  const int64_t size = HeightOf(a);
  // With the longest columns first, the rows of R are nearer to orthogonal from the start.
  const Expr by_length = OrderOf(Sum(SquareOfEach(Flipped(a)), kColumns).re, /*descending=*/true);
  const Tensors qr = Call(Routine::kQr, Flipped(TakeRows(Flipped(a), by_length)));
  Tensor rows = Select(Position(a, kRows) > Position(a, kColumns), a.re.Like(0), qr[0]);
  if (needs_vectors) rows = rows.Joined(IdentityLike(a, size, size), kColumns);
  const Tensors last = OrthogonaliseRows(rows, size);
  const Expr lengths = LengthsOfRows(Block(last[0], 0, size, 0, size));
  const Expr order = OrderOf(lengths, /*descending=*/true);
  const Tensor values = SortedValues(lengths, order, last[1]);
  if (!needs_vectors) return {values};

  const auto [scaled_right, left] = Halves(Adjoint(TakeRows(last[0], order)));
  const Tensors second = Call(Routine::kQr, scaled_right);
  const Tensor right = CallHouseholderProduct({second[0], second[1]}, size);
  const Tensor signed_right = Select(Flipped(Diagonal(second[0].re)).re < 0, -right, right);
  const Expr unsorted = OrderOf(AsColumn(by_length).re, /*descending=*/false);
  return {values, Product(CallHouseholderProduct({qr[0], qr[1]}, size), left),
          Adjoint(TakeRows(signed_right, unsorted))};
}

}  // namespace modelc::expand
