#include "backends/cpu/codegen/narrow_rows.h"

#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// The registers of sums that hide the latency of an addition.
constexpr int kAccumulators = 4;
// With fewer rows in a vector, or fewer such vectors, combining them at the end costs the gain.
constexpr int kFewestRows = 4, kFewestVectors = 4;

// Lookups, tests of bounds and further reductions would take lanes of several rows one by one.
bool ReadsPlainly(graph::ReduceOp reduce) {
  return llvm::all_of(reduce->getBlock()->without_terminator(), [&](mlir::Operation& op) {
    return &op == reduce || IsMove(&op) ||
           mlir::isa<graph::Elementwise, graph::ConstantOp, graph::IotaOp>(op);
  });
}

}  // namespace

int RowsInVector(graph::ReduceOp reduce, PointRef point, int lanes) {
  const mlir::RankedTensorType input = graph::TypeOf(reduce.getInputs()[0]);
  const graph::Shape order = graph::IterationOrder(input);
  const int width = LanesOf(point);
  const int rows = static_cast<int>(llvm::bit_floor<unsigned>(kAccumulators * lanes / width));
  if (width == 1 || rows < kFewestRows || order.size() < 2) return 1;
  const int64_t across = order.back(), down = order[order.size() - 2];
  // The lanes have to be one whole row, and nothing else.
  Point inner = UnreducedPoint(reduce, point);
  const Atom* column = std::exchange(inner[across], 0).AsAtom();
  const bool is_whole_row = column != nullptr && column->kind == Atom::Kind::kLane &&
                            graph::SizesOf(input)[across] == width && LanesOf(inner) == 1;
  return is_whole_row && llvm::is_contained(reduce.getDims(), down) &&
                 graph::SizesOf(input)[down].most() >= int64_t{kFewestVectors} * rows &&
                 graph::LayoutOf(input).tiled_dims.empty() && ReadsPlainly(reduce)
             ? rows
             : 1;
}

Vals ReduceNarrowRows(ElementEmitter& elements, IndexEmitter& indices, graph::ReduceOp reduce,
                      PointRef point, int rows) {
  const mlir::RankedTensorType input = graph::TypeOf(reduce.getInputs()[0]);
  const SizesRef shape = graph::SizesOf(input);
  const graph::Shape reduced = ReducedOrder(reduce);
  const int64_t across = graph::IterationOrder(input).back(), down = reduced.back();
  const LoopRun outer = LoopRun::Over(graph::ShapeRef(reduced).drop_back(), shape);
  const int width = LanesOf(point), lanes = rows * width;
  const Accumulator accumulator(reduce.getCombiner(), outer.size * CeilDiv(shape[down], rows));
  const Vals inits = elements.EvaluateAll(reduce.getInits(), {}, 1);

  Point inner = UnreducedPoint(reduce, point);
  auto add_rows = [&](const Index& first, int count, const Vals& sums) {
    inner[down] = first + indices.Lane(count * width) / width;
    inner[across] = indices.Lane(count * width) % width;
    Vals terms = elements.EvaluateAll(reduce.getInputs(), inner, count * width);
    for (auto [term, init] : llvm::zip(terms, inits)) term = Extend(term, lanes, init);
    return accumulator.Add(sums, terms);
  };
  const Vals start = accumulator.Start(elements.EvaluateAll(reduce.getInits(), {}, lanes));
  Vals sums =
      accumulator.Finish(indices.For(outer.size, start, [&](const Index& at, const Vals& partial) {
        PlaceRun(outer, at, shape, inner);
        return indices.ForBlocks(shape[down], rows, partial, add_rows);
      }));
  for (int half = lanes / 2; half >= width; half /= 2) {
    auto from = [&](int first) {
      return llvm::map_to_vector<2>(sums, [&](Val sum) { return LanesOf(sum, first, half); });
    };
    sums = EmitCombiner(reduce.getCombiner(), from(0), from(half));
  }
  return sums;
}

}  // namespace modelc::cpu
