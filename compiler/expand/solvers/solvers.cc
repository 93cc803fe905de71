#include "compiler/expand/solvers/solvers.h"

#include <cfloat>
#include <cmath>

namespace modelc::expand {
namespace {

// A reflection's sums exceed its elements by less than this factor.
constexpr double kHeadroom = 0x1p24;

bool IsEmpty(const Tensor& a) { return graph::ElementCount(a.re) == 0; }

struct Normalised {
  Tensor matrix;
  Expr scale;  // [batch, 1]
};

// A matrix that is not finite becomes zeros, which take no time. Their values become NaN when they
// are multiplied by its infinite scale.
Normalised Normalise(const Tensor& a) {
  const Expr scale = ScaleOf(a, {kRows, kColumns});
  return {a.Map([&](Expr part) { return Select(scale < INFINITY, part / scale, 0); }),
          AsVector(scale).re};
}

// z / |z|, or 1 if z has too few digits to tell.
Tensor PhaseOf(const Tensor& z) {
  if (!z.is_complex()) return Select(z.re < 0, -1, z.re.Like(1));
  const Expr size = SizeOfEach(z);
  return Select(size < Tiny(z) / Epsilon(z), Tensor(size.Like(1)), z / size);
}

// Either all of a matrix's values are NaN, or none.
Expr HasFailed(Expr values) { return IsNan(AsColumn(values.Sliced(1, 0, 1)).re); }

// With A = Q·R, the SVD of a tall matrix is that of R, with Q times its left vectors.
SingularSystem SvdOfTall(const Tensor& a, bool full_matrices) {
  const int64_t height = HeightOf(a), width = WidthOf(a);
  auto [square, scale] = Normalise(a);
  Tensors qr;
  if (height > width) {
    qr = Call(Routine::kQr, square);
    const Tensor top = qr[0].Sliced(kRows, 0, width);
    square = Select(Position(top, kRows) > Position(top, kColumns), top.re.Like(0), top);
  }
  const Tensors svd = Call(Routine::kSvd, square);
  const Expr values = svd[0].re * scale;
  const Tensor phases = PhaseOf(svd[2].Sliced(kColumns, 0, 1));
  Tensor left = svd[1] * Flipped(phases);
  if (height > width) {
    const Tensor q = CallHouseholderProduct({qr[0], qr[1]}, full_matrices ? height : width);
    left = Product(q.Sliced(kColumns, 0, width), left);
    if (full_matrices) left = left.Joined(From(q, kColumns, width), kColumns);
  }
  return {values, NanWhere(HasFailed(values), left),
          NanWhere(HasFailed(values), svd[2] * Conjugate(phases))};
}

}  // namespace

Tensor Cholesky(const Tensor& a, bool lower) {
  if (IsEmpty(a)) return a;
  auto sided = [&](const Tensor& matrix) { return lower ? matrix : Flipped(matrix); };
  return sided(Call(Routine::kCholesky, sided(a))[0]);
}

Tensor TriangularSolve(const Tensor& a, const Tensor& b, TriangularSystem system) {
  return IsEmpty(b) ? b : CallTriangularSolve(a, b, system);
}

LuFactors Lu(const Tensor& a) {
  if (IsEmpty(a)) {
    auto in_order = [&](int64_t count) {
      return Iota(a.builder(), DType::kI32, {a.sizes()[0], count}, 1);
    };
    return {a, in_order(std::min(HeightOf(a), WidthOf(a))), in_order(HeightOf(a))};
  }
  const Tensors lu = Call(Routine::kLu, a);
  return {lu[0], lu[1].re, lu[2].re};
}

// A huge column is scaled down first, which changes only that column of R.
Reflectors Qr(const Tensor& a) {
  if (IsEmpty(a)) return {a, ZerosLike(a, std::min(HeightOf(a), WidthOf(a)))};
  const Expr size = ScaleOf(a, kRows);
  const Expr is_huge = size > (size.bits() == 64 ? DBL_MAX : FLT_MAX) / kHeadroom;
  const Tensors qr = Call(Routine::kQr, a * Tensor(Select(is_huge, 1 / kHeadroom, size.Like(1))));
  const Expr grows = is_huge & (Position(a, kRows) <= Position(a, kColumns));
  return {qr[0].Map([&](Expr part) { return Select(grows, part * kHeadroom, part); }), qr[1]};
}

Tensor HouseholderProduct(const Reflectors& reflectors, int64_t columns) {
  return IsEmpty(reflectors.taus)
             ? IdentityLike(reflectors.packed, HeightOf(reflectors.packed), columns)
             : CallHouseholderProduct(reflectors, columns);
}

Tensor MultiplyByQ(const Reflectors& reflectors, const Tensor& c, bool adjoint) {
  return IsEmpty(reflectors.taus) || IsEmpty(c) ? c : ApplyReflectors(reflectors, c, adjoint);
}

Eigensystem Eigh(const Tensor& a, bool lower) {
  if (IsEmpty(a)) return {ZerosLike(a.re, HeightOf(a)).re, a};
  const Expr row = Position(a, kRows), column = Position(a, kColumns);
  Tensor hermitian = Select(lower ? row >= column : row <= column, a, Adjoint(a));
  if (a.is_complex()) hermitian.im = Select(Equal(row, column), 0, hermitian.im);
  const auto [matrix, scale] = Normalise(hermitian);
  const Tensors system = Call(Routine::kEigh, matrix);
  const Expr values = system[0].re * scale;
  const Tensor phases = PhaseOf(system[1].Sliced(kRows, 0, 1));
  return {values, NanWhere(HasFailed(values), system[1] * Conjugate(phases))};
}

SingularSystem Svd(const Tensor& a, bool full_matrices) {
  const int64_t height = HeightOf(a), width = WidthOf(a), count = std::min(height, width);
  if (IsEmpty(a)) {
    return {ZerosLike(a.re, count).re, IdentityLike(a, height, full_matrices ? height : count),
            IdentityLike(a, full_matrices ? width : count, width)};
  }
  if (height >= width) return SvdOfTall(a, full_matrices);
  const SingularSystem flipped = SvdOfTall(Flipped(a), full_matrices);
  return {flipped.values, Flipped(flipped.right_adjoint), Flipped(flipped.left)};
}

}  // namespace modelc::expand
