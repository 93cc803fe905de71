// What a graph.solver op computes: its routine, its sizes and its options.
//
// Operands and results are row-major f32 or f64, and are never empty. The shapes below leave out
// the batch. Importers make the first seven routines:
//
//   cholesky             a[n,n] → l[n,n]. It reads the lower triangle. If that is not positive
//                        definite, all of l is NaN.
//   triangular_solve     a, b[m,n] → x[m,n], as TriangularSystem says.
//   lu                   a[m,n] → packed[m,n], pivots[k], permutation[m], where k = min(m, n).
//                        This is LAPACK's getrf, but pivots count from 0.
//   qr                   a[m,n] → packed[m,n], taus[k]. This is LAPACK's geqrf.
//   householder_product  packed[m,k], taus[k] → q[m,n], the first n columns of the product of the
//                        reflectors, where k ≤ n ≤ m.
//   eigh                 a[n,n] → values[n], vectors[n,n], in ascending order, for a Hermitian a.
//   svd                  a[n,n] → values[n], u[n,n], vᴴ[n,n], in descending order.
//
// The last two need finite elements of which the largest is near 1. If they do not converge, all
// their values are NaN. For a target with kernels, graph-expand-solvers cuts them into these
// stages, where e[i] lies beside the diagonal d, between i - 1 and i, and e[0] is 0:
//
//   tridiagonalize       a → d, e, packed, taus. With those reflectors as q, a = q·t·qᴴ.
//   bidiagonalize        a → d, e, and the packed and taus of q and of p. Then a = q·b·pᴴ.
//   tridiagonal_eigh     d, e, q → values, vectors
//   bidiagonal_svd       d, e, q, p → values, u, vᵀ
//
// Without the option `vectors`, the last two take only d and e, and give only the values.

#ifndef MODELC_DIALECTS_GRAPH_SOLVERS_H_
#define MODELC_DIALECTS_GRAPH_SOLVERS_H_

#include <cstdint>

#include "dialects/graph/size.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace modelc::graph {

// op(a)·x = b on the left side, or x·op(a) = b on the right. Only one triangle of `a` is read.
struct TriangularSystem {
  // Whether the unknowns are found from the first to the last.
  bool runs_forwards() const { return (lower != transposed) == left_side; }

  bool left_side = false, lower = false, unit_diagonal = false;
  bool transposed = false, conjugated = false;
};

struct Solver {
  enum class Routine : uint8_t {
    kCholesky,
    kTriangularSolve,
    kLu,
    kQr,
    kHouseholderProduct,
    kEigh,
    kSvd,
    kTridiagonalize,
    kBidiagonalize,
    kTridiagonalEigh,
    kBidiagonalSvd,
  };

  // One tensor among the operands or the results. A complex one is two of them.
  struct Port {
    mlir::RankedTensorType type;
    bool is_complex;
  };
  using Ports = llvm::SmallVector<Port>;

  // Checks the op against the list above.
  static mlir::LogicalResult Verify(mlir::Operation* op);
  // Of an op that has passed that check.
  static Solver Of(mlir::Operation* op);

  llvm::StringRef Name() const;
  mlir::DictionaryAttr Options() const;
  Ports Operands() const;
  Ports Results() const;

  // The order of a triangular system's matrix, and the number of its right-hand sides.
  int64_t unknowns() const { return system.left_side ? rows : columns; }
  int64_t sides() const { return system.left_side ? columns : rows; }
  bool iterates() const {
    return routine == Routine::kTridiagonalEigh || routine == Routine::kBidiagonalSvd;
  }
  // About how many simple operations on real numbers one matrix takes.
  double Work() const;

  Routine routine = Routine::kCholesky;
  mlir::Type element;
  bool is_complex = false;
  Size batch;  // Only this may be open.
  // The m, n and k of the list above. A square matrix has its size in all three.
  int64_t rows = 0, columns = 0, steps = 0;
  TriangularSystem system;
  bool has_vectors = false;
};

// The type of each operand or result.
llvm::SmallVector<mlir::Type> TypesOf(const Solver::Ports& ports);

}  // namespace modelc::graph

#endif  // MODELC_DIALECTS_GRAPH_SOLVERS_H_
