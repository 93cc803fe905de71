#include "compiler/codegen/solvers/solvers.h"

#include "compiler/codegen/solvers/routines.h"
#include "dialects/graph/types.h"

namespace modelc::solvers {
namespace {

using graph::Solver;
using Routine = Solver::Routine;

// How many things the strips share out.
int64_t StrippedCount(const Solver& solver) {
  return solver.routine == Routine::kTriangularSolve ? solver.sides() : solver.rows;
}

llvm::SmallVector<Matrix> ViewsOf(Team& team, const Solver::Ports& ports,
                                  llvm::ArrayRef<Pointer> buffers, Val first_matrix) {
  llvm::SmallVector<Matrix> views;
  for (const Solver::Port& port : ports) {
    const graph::ShapeRef shape = graph::SizesOf(port.type).drop_front().fixed();
    const int64_t elements = graph::Product(shape);
    auto next_part = [&] {
      return team.builder().Advance(buffers.consume_front(), first_matrix * elements);
    };
    Matrix view{
        .team = &team, .re = next_part(), .line_stride = shape.back(), .matrix_stride = elements};
    if (port.is_complex) view.im = next_part();
    views.push_back(view);
  }
  return views;
}

}  // namespace

Strips StripsOf(const Solver& solver, const Form& form) {
  const int64_t count = StrippedCount(solver), span = form.width();
  int64_t width = count;
  if (span > 1 && solver.routine == Routine::kTriangularSolve) {
    width = std::min(count, span * form.tile_spans);
  } else if (span > 1 && solver.iterates() && solver.has_vectors) {
    // Each strip finds the rotations for itself, so a narrow one would not be worth it.
    const int64_t strips = llvm::divideNearest(count, form.rotated_positions);
    if (strips > 1)
      width = llvm::alignTo(llvm::divideCeil(count, strips), span * form.rotated_spans);
  }
  return {llvm::divideCeilSigned(count, width), width};
}

void EmitSolver(Team& team, const Solver& solver, llvm::ArrayRef<Pointer> operands,
                llvm::ArrayRef<Pointer> results, Val first_matrix, Val strip) {
  const int64_t count = StrippedCount(solver), width = StripsOf(solver, team.form()).width;
  const Val start = team.Index(strip) * width;
  const Task task{.team = team,
                  .solver = solver,
                  .operands = ViewsOf(team, solver.Operands(), operands, first_matrix),
                  .results = ViewsOf(team, solver.Results(), results, first_matrix),
                  .strip_start = start,
                  .strip_size = count % width == 0 ? Place(width) : Min(count - start, width),
                  .strip_width = width};
  switch (solver.routine) {
    case Routine::kCholesky:
      return EmitCholesky(task);
    case Routine::kTriangularSolve:
      return EmitTriangularSolve(task);
    case Routine::kLu:
      return EmitLu(task);
    case Routine::kQr:
      return EmitQr(task);
    case Routine::kHouseholderProduct:
      return EmitHouseholderProduct(task);
    case Routine::kTridiagonalize:
      return EmitTridiagonalize(task);
    case Routine::kBidiagonalize:
      return EmitBidiagonalize(task);
    case Routine::kTridiagonalEigh:
    case Routine::kBidiagonalSvd:
      return EmitIteration(task);
    case Routine::kEigh:
    case Routine::kSvd:
      llvm_unreachable("graph-expand-solvers cuts these into stages");
  }
}

}  // namespace modelc::solvers
