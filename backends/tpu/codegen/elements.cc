#include "backends/tpu/codegen/elements.h"

#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "compiler/indexing/contraction.h"

namespace modelc::tpu {
namespace {

using graph::kNoDim;
using graph::Shape;

// The cross-lane unit's own instruction for the combiner.
std::optional<Function> AcrossFunction(mlir::Region& combiner, DType dtype) {
  mlir::Operation* op = graph::SoleCombinerOp(combiner);
  if (!op || ComputeType(dtype) != dtype) return std::nullopt;
  if (mlir::isa<graph::AddOp>(op)) return Function::add_;
  if (mlir::isa<graph::MinOp>(op)) return Function::min_;
  return mlir::isa<graph::MaxOp>(op) ? std::optional(Function::max_) : std::nullopt;
}

}  // namespace

int64_t VectorsIn(const Grid& grid) {
  int64_t vectors = 1;
  for (int64_t axis : grid.order)
    vectors *= llvm::divideCeil(grid.sizes[axis], grid.spread.Unit(axis));
  return vectors;
}

void Elements::Finish(PointRef point, Memory::PointMap to_domain) {
  auto in_domain = [&](PointRef from) { return to_domain ? to_domain(from) : Point(from); };
  if (auto assertion = mlir::dyn_cast<graph::AssertOp>(kernel_.root())) {
    const Val holds = Evaluate(assertion.getCondition(), in_domain(point));
    const std::optional<Val> inside = indices_.Inside(grid_, point);
    return builder_.Do<AssertOp>(builder_.Vector(inside ? holds | ~*inside : holds).value);
  }
  // A result may overwrite an argument, so all are computed before any is stored.
  auto point_of = [&](mlir::Value result, PointRef from) {
    return SamePlace(graph::TypeOf(kernel_.results()[0]), in_domain(from), graph::TypeOf(result));
  };
  const Vals values = llvm::map_to_vector<2>(kernel_.results(), [&](mlir::Value result) {
    return Evaluate(result, point_of(result, point));
  });
  for (auto [number, result, value] : llvm::enumerate(kernel_.results(), values))
    memory_.Store(number, point, value, [&](PointRef from) { return point_of(result, from); });
}

Val Elements::Load(const Access& argument) {
  std::optional<int64_t> vectors;
  for (mlir::OpOperand& use : argument.value.getUses()) {
    auto gather = mlir::dyn_cast<graph::GatherOp>(use.getOwner());
    if (!gather || use.getOperandNumber() > 0) continue;
    vectors =
        std::max<int64_t>(VectorsIn(grid_), graph::CountOf(gather) / (builder_.rows() * kLanes));
  }
  return memory_.Load(mlir::cast<mlir::BlockArgument>(argument.value).getArgNumber(),
                      argument.point, vectors);
}

Vals Elements::Compute(mlir::Operation* op, PointRef point) {
  return IsContraction(op) ? Vals{MultiplyIntegers(op, point)} : ElementEmitter::Compute(op, point);
}

// An axis of the vector along which the results do not differ is spread over what is reduced.
Vals Elements::Reduce(graph::ReduceOp reduce, PointRef point) {
  const graph::ShapeRef sizes = graph::ShapeOf(reduce.getInputs()[0]);
  const Shape order = ReducedOrder(reduce);
  const auto [rows, lanes] = indices_.CoverageOf(point);
  Spread spread{.lane_axis = lanes == 1 ? Spread::LaneAxis(order, sizes) : kNoDim,
                .rows = builder_.rows()};
  if (rows == 1) spread.ChooseRows(order, sizes, builder_.rows(), builder_.rows());
  Grid grid(sizes, order, spread);
  grid.Grow(order, INT64_MAX);

  const bool spreads = spread.row_axis != kNoDim || spread.lane_axis != kNoDim;
  const Vals inits =
      EvaluateAll(reduce.getInits(), {}, spreads ? builder_.rows() * kLanes : LanesOf(point));
  Point inner = UnreducedPoint(reduce, point);
  const Accumulator accumulator(reduce.getCombiner(), VectorsIn(grid));
  auto add = [&](const Vals& partial) {
    Vals elements = EvaluateAll(reduce.getInputs(), inner, 1);
    if (const std::optional<Val> inside = indices_.Inside(grid, inner)) {
      for (auto [element, init] : llvm::zip(elements, inits))
        element = Select(*inside, element, init);
    }
    return accumulator.Add(partial, elements);
  };
  Vals sums = accumulator.Finish(indices_.ForEachVector(grid, Point(sizes.size()), order, inner,
                                                        accumulator.Start(inits), add));
  if (spread.row_axis != kNoDim) sums = CombineAlong(Axis::rows_, reduce.getCombiner(), sums);
  if (spread.lane_axis != kNoDim) sums = CombineAlong(Axis::lanes_, reduce.getCombiner(), sums);
  for (Val& sum : sums) sum = LanesOf(point) == 1 ? builder_.Extract(sum) : builder_.Vector(sum);
  return sums;
}

Vals Elements::CombineAlong(Axis axis, mlir::Region& combiner, Vals sums) {
  const DType dtype = sums[0].dtype;
  if (const std::optional<Function> function = AcrossFunction(combiner, dtype)) {
    return {builder_.Make<AcrossOp>(dtype, true, *function, ElementType(builder_.context(), dtype),
                                    builder_.Vector(sums[0]).value, axis)};
  }
  auto permuted = [&](Val places) {
    return llvm::map_to_vector<2>(sums,
                                  [&](Val sum) { return builder_.Permute(sum, axis, places); });
  };
  for (int half = builder_.CountAlong(axis) / 2; half > 0; half /= 2) {
    sums = EmitCombiner(combiner, sums, permuted(builder_.Iota(axis) ^ half));
  }
  // A combiner that is not quite commutative must still leave one answer.
  return permuted(builder_.Integer(0, DType::kI32));
}

// The arrays only take floats, so each lane sums its own products.
Val Elements::MultiplyIntegers(mlir::Operation* op, PointRef point) {
  const Contraction contraction(op);
  Point axes = contraction.AxesOf(point);
  auto multiply = [&](auto& self, llvm::ArrayRef<Contraction::Border> borders, Point a, PointRef b,
                      const Vals& sum) -> Vals {
    if (borders.empty()) return {Evaluate(contraction.a, a) * Evaluate(contraction.b, b) + sum[0]};
    const int64_t dim = borders[0].dim;
    return indices_.IfInRange(Index(a[dim]), graph::ShapeOf(contraction.a)[dim], sum,
                              [&](const Index& index) {
                                a[dim] = index;
                                return self(self, borders.drop_front(), a, b, sum);
                              });
  };
  Grid grid(SizesRef(contraction.sizes).fixed(), contraction.depth, {});
  grid.Grow(grid.order, INT64_MAX);
  const Vals zero = {builder_.Zero(DTypeOf(contraction.result), LanesOf(point))};
  return indices_.ForEachVector(
      grid, Point(axes.size()), grid.order, axes, zero, [&](const Vals& sum) {
        const Contraction::Points points = contraction.At(axes);
        return multiply(multiply, contraction.borders, points.a, points.b, sum);
      })[0];
}

}  // namespace modelc::tpu
