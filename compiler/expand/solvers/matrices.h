// What the solvers' expansions are written with. Matrices are [batch, rows, columns] of f32 or f64.
// Only the batch may be open.

#ifndef MODELC_COMPILER_EXPAND_SOLVERS_MATRICES_H_
#define MODELC_COMPILER_EXPAND_SOLVERS_MATRICES_H_

#include "compiler/expand/complex.h"
#include "dialects/graph/solvers.h"

namespace modelc::expand {

using graph::TriangularSystem;
using Routine = graph::Solver::Routine;
using Tensors = llvm::SmallVector<Tensor, 4>;

inline constexpr int64_t kRows = 1, kColumns = 2;

inline int64_t HeightOf(const Tensor& a) { return a.sizes()[kRows].fixed(); }
inline int64_t WidthOf(const Tensor& a) { return a.sizes()[kColumns].fixed(); }

// The distance from 1 to the next float of the tensor's type, and the least normal one.
inline double Epsilon(const Tensor& a) { return a.re.bits() == 64 ? 0x1p-52 : 0x1p-23; }
inline double Tiny(const Tensor& a) { return a.re.bits() == 64 ? 0x1p-1022 : 0x1p-126; }

inline Tensor Flipped(const Tensor& a) { return a.Transposed({0, kColumns, kRows}); }
inline Tensor Adjoint(const Tensor& a) { return Flipped(Conjugate(a)); }
// No target's precision rounds its operands.
Tensor Product(const Tensor& a, const Tensor& b);

inline Tensor Block(const Tensor& a, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  return a.Sliced(kRows, row, rows).Sliced(kColumns, column, columns);
}
// All the rows or the columns from `first` on.
inline Tensor From(const Tensor& a, int64_t dim, int64_t first) {
  return a.Sliced(dim, first, a.sizes()[dim].fixed() - first);
}
// The row or the column at a scalar index.
Tensor Line(const Tensor& a, int64_t dim, Expr index);
Tensor WithLine(const Tensor& a, int64_t dim, Expr index, const Tensor& line);
// Each matrix's rows in the order of its i32 indices, which are [batch, count].
Tensor TakeRows(const Tensor& a, Expr indices);
// The elements [i, i + offset], as a column.
Tensor Diagonal(const Tensor& a, int64_t offset = 0);
// With zeros before and after it along `dim`.
Tensor Padded(const Tensor& a, int64_t dim, int64_t before, int64_t after);

// A [batch, count] as one column, and the reverse, which also takes a row.
Tensor AsColumn(const Tensor& vector);
Tensor AsVector(const Tensor& line);

// These have the batch, the type and the parts of `like`.
Tensor ZerosLike(const Tensor& like, ShapeRef sizes);
Tensor IdentityLike(const Tensor& like, int64_t rows, int64_t columns);

// Each element's i32 index along `dim`.
inline Expr Position(const Tensor& a, int64_t dim) {
  return Iota(a.builder(), DType::kI32, a.sizes(), dim);
}

// The dimensions stay, with size 1.
template <typename Op>
Expr Reduced(Expr x, ShapeRef dims) {
  Sizes shape(x.sizes());
  for (const int64_t dim : dims) shape[dim] = 1;
  return x.With(x.builder->Reduce<Op>(x, dims)).Reshaped(shape);
}
Tensor Sum(const Tensor& a, int64_t dim);

Expr SizeOfEach(const Tensor& a);
Expr SquareOfEach(const Tensor& a);
// A power of two near the largest element, so that dividing by it rounds nothing. It is a normal
// number even for zeros and subnormals, and infinite if an element is not finite.
Expr ScaleOf(const Tensor& a, ShapeRef dims);
Tensor NanWhere(Expr condition, const Tensor& a);

// Loops whose state may be complex. The second takes its steps with an i32 from 0 to count - 1.
Tensors While(const Tensors& initial, llvm::function_ref<Expr(const Tensors&)> goes_on,
              llvm::function_ref<Tensors(const Tensors&)> step);
Tensors Repeat(int64_t count, const Tensors& initial,
               llvm::function_ref<Tensors(Expr, const Tensors&)> step);

Builder::Values PartsOf(llvm::ArrayRef<Tensor> tensors);
// The values of a graph.solver's operands or results, as tensors.
Tensors TensorsOf(Builder& builder, const graph::Solver::Ports& ports, mlir::ValueRange values);

// A routine with the type and the sizes of `a`.
graph::Solver SolverFor(Routine routine, const Tensor& a);
// These make a graph.solver, and give its results.
Tensors Call(const graph::Solver& solver, llvm::ArrayRef<Tensor> operands);
inline Tensors Call(Routine routine, const Tensor& a) { return Call(SolverFor(routine, a), a); }
Tensor CallTriangularSolve(const Tensor& a, const Tensor& b, TriangularSystem system);

// The product H_0·H_1·…, where H_i = I - taus[i]·v·vᴴ, and v is what lies below the diagonal in
// column i of `packed`, with a 1 on the diagonal and zeros above.
struct Reflectors {
  Tensor packed, taus;
};
Tensor CallHouseholderProduct(const Reflectors& reflectors, int64_t columns);
// Multiplies `c` from the left by that product or its adjoint, with three products of matrices.
Tensor ApplyReflectors(const Reflectors& reflectors, const Tensor& c, bool adjoint);

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_SOLVERS_MATRICES_H_
