#include "compiler/expand/solvers/matrices.h"

#include <cmath>

namespace modelc::expand {
namespace {

using Values = Builder::Values;

Values StartsOfLine(int64_t dim, Expr index) {
  Values starts(3);
  starts[dim] = index;
  return starts;
}

// Tensors that are complex where those of `like` are.
Tensors Regrouped(const Tensors& like, mlir::ValueRange parts) {
  Tensors tensors;
  for (const Tensor& model : like) {
    tensors.emplace_back(model.builder(), parts.take_front(model.parts().size()));
    parts = parts.drop_front(model.parts().size());
  }
  return tensors;
}

}  // namespace

Tensor Product(const Tensor& a, const Tensor& b) {
  return Bilinear(a, b, [](Expr x, Expr y) {
    return x.builder->Dot(x, y, {{0}, {0}, {kColumns}, {kRows}}, {.highest = true});
  });
}

Tensor Line(const Tensor& a, int64_t dim, Expr index) {
  Sizes sizes(a.sizes());
  sizes[dim] = 1;
  return a.Map(
      [&](Expr part) { return a.builder().DynamicSlice(part, StartsOfLine(dim, index), sizes); });
}

Tensor WithLine(const Tensor& a, int64_t dim, Expr index, const Tensor& line) {
  return a.Zip(line, [&](Expr whole, Expr part) {
    return a.builder().DynamicUpdate(whole, part, StartsOfLine(dim, index));
  });
}

Tensor TakeRows(const Tensor& a, Expr indices) {
  Builder& builder = a.builder();
  const mlir::Value rows =
      builder.Broadcast(indices, graph::Join(indices.sizes(), WidthOf(a)), {0, kRows});
  return a.Map(
      [&](Expr part) { return builder.Gather(part, rows, {kRows}, {0, graph::kNoDim, kColumns}); });
}

Tensor Diagonal(const Tensor& a, int64_t offset) {
  const int64_t width = WidthOf(a), count = std::min(HeightOf(a), width - offset);
  return AsColumn(a.Reshaped({a.sizes()[0], HeightOf(a) * width}).Map([&](Expr part) {
    return a.builder().SliceDim(part, 1, offset, count, width + 1);
  }));
}

Tensor Padded(const Tensor& a, int64_t dim, int64_t before, int64_t after) {
  Builder& builder = a.builder();
  Shape low(a.rank()), high(a.rank());
  low[dim] = before;
  high[dim] = after;
  const mlir::Value zero = builder.Splat(0, graph::ElementOf(a.re));
  return a.Map([&](Expr part) { return builder.Pad(part, zero, low, high); });
}

Tensor AsColumn(const Tensor& vector) { return vector.Reshaped(graph::Join(vector.sizes(), 1)); }

Tensor AsVector(const Tensor& line) {
  return line.Reshaped({line.sizes()[0], HeightOf(line) * WidthOf(line)});
}

Tensor ZerosLike(const Tensor& like, ShapeRef sizes) {
  return like.Map([&](Expr part) {
    return like.builder().Splat(0, graph::ElementOf(part), graph::Join(like.sizes()[0], sizes));
  });
}

Tensor IdentityLike(const Tensor& like, int64_t rows, int64_t columns) {
  const Tensor zeros = ZerosLike(like, {rows, columns});
  return {Select(Equal(Position(zeros, kRows), Position(zeros, kColumns)), 1, zeros.re), zeros.im};
}

Tensor Sum(const Tensor& a, int64_t dim) {
  return a.Map([&](Expr part) { return Reduced<graph::AddOp>(part, dim); });
}

Expr SizeOfEach(const Tensor& a) { return a.is_complex() ? complex::Abs(a).re : Abs(a.re); }

Expr SquareOfEach(const Tensor& a) {
  return a.is_complex() ? a.re * a.re + a.im * a.im : a.re * a.re;
}

// The bits of exponents are ordered as integers, and those of infinity and NaN are the largest.
Expr ScaleOf(const Tensor& a, ShapeRef dims) {
  const DType integer = SignedLike(a.re.dtype());
  const Tensor exponents =
      a.Map([&](Expr part) { return part.BitsAs(integer) & part.Like(INFINITY).BitsAs(integer); });
  const Expr larger = a.is_complex() ? Max(exponents.re, exponents.im) : exponents.re;
  return Max(Reduced<graph::MaxOp>(larger, dims).BitsAs(a.re.dtype()), Tiny(a));
}

Tensor NanWhere(Expr condition, const Tensor& a) {
  return a.Map([&](Expr part) { return Select(condition, NAN, part); });
}

Tensors While(const Tensors& initial, llvm::function_ref<Expr(const Tensors&)> goes_on,
              llvm::function_ref<Tensors(const Tensors&)> step) {
  const Values last = initial[0].builder().While(
      PartsOf(initial),
      [&](mlir::ValueRange state) { return Values{goes_on(Regrouped(initial, state))}; },
      [&](mlir::ValueRange state) { return PartsOf(step(Regrouped(initial, state))); });
  return Regrouped(initial, last);
}

Tensors Repeat(int64_t count, const Tensors& initial,
               llvm::function_ref<Tensors(Expr, const Tensors&)> step) {
  Builder& builder = initial[0].builder();
  Tensors state = initial;
  state.emplace_back(builder, builder.Splat(0, builder.op_builder().getI32Type()));
  state = While(
      state, [&](const Tensors& now) { return now.back().re < count; },
      [&](Tensors now) {
        const Expr index = now.pop_back_val().re;
        Tensors next = step(index, now);
        next.push_back(index + 1);
        return next;
      });
  state.pop_back();
  return state;
}

Values PartsOf(llvm::ArrayRef<Tensor> tensors) {
  Values parts;
  for (const Tensor& tensor : tensors) parts.append(tensor.parts());
  return parts;
}

Tensors TensorsOf(Builder& builder, const graph::Solver::Ports& ports, mlir::ValueRange values) {
  Tensors tensors;
  for (const graph::Solver::Port& port : ports) {
    const size_t parts = port.is_complex ? 2 : 1;
    tensors.emplace_back(builder, values.take_front(parts));
    values = values.drop_front(parts);
  }
  return tensors;
}

graph::Solver SolverFor(Routine routine, const Tensor& a) {
  return {.routine = routine,
          .element = graph::ElementOf(a.re),
          .is_complex = a.is_complex(),
          .batch = a.sizes()[0],
          .rows = HeightOf(a),
          .columns = WidthOf(a),
          .steps = std::min(HeightOf(a), WidthOf(a))};
}

Tensors Call(const graph::Solver& solver, llvm::ArrayRef<Tensor> operands) {
  Builder& builder = operands[0].builder();
  auto op = graph::SolverOp::create(builder.op_builder(), builder.location(),
                                    graph::TypesOf(solver.Results()), solver.Name(),
                                    PartsOf(operands), solver.Options());
  return TensorsOf(builder, solver.Results(), op.getResults());
}

Tensor CallTriangularSolve(const Tensor& a, const Tensor& b, TriangularSystem system) {
  graph::Solver solver = SolverFor(Routine::kTriangularSolve, b);
  solver.system = system;
  return Call(solver, {a, b})[0];
}

Tensor CallHouseholderProduct(const Reflectors& reflectors, int64_t columns) {
  const int64_t count = reflectors.taus.sizes()[1].fixed();
  const Tensor packed = reflectors.packed.Sliced(kColumns, 0, count);
  graph::Solver solver = SolverFor(Routine::kHouseholderProduct, packed);
  solver.columns = columns;
  return Call(solver, {packed, reflectors.taus})[0];
}

// Taking the reflectors in turn, c loses v_i·y_i for each, where y_i = tau_i·(v_iᴴ·c - Σ
// v_iᴴ·v_k·y_k), summed over those that came before. That is a triangular system for y.
Tensor ApplyReflectors(const Reflectors& reflectors, const Tensor& c, bool adjoint) {
  const Tensor packed = reflectors.packed.Sliced(kColumns, 0, reflectors.taus.sizes()[1].fixed());
  const Tensor vectors = Select(Position(packed, kRows) > Position(packed, kColumns), packed,
                                IdentityLike(packed, HeightOf(packed), WidthOf(packed)));
  const Tensor taus = AsColumn(adjoint ? Conjugate(reflectors.taus) : reflectors.taus);
  const Tensor overlaps = taus * Product(Adjoint(vectors), vectors);
  const Tensor multiples =
      CallTriangularSolve(overlaps, taus * Product(Adjoint(vectors), c),
                          {.left_side = true, .lower = adjoint, .unit_diagonal = true});
  return c - Product(vectors, multiples);
}

}  // namespace modelc::expand
