#include "compiler/codegen/pointer_elements.h"

#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc {
namespace {

Vals MapAll(const Vals& values, auto function) { return llvm::map_to_vector<2>(values, function); }

// Long rows get several vectors of accumulators, to hide the latency of combining.
int RowLanes(int64_t length, int native_lanes) {
  if (length >= 16 * native_lanes) return 4 * native_lanes;
  if (length >= 4 * native_lanes) return 2 * native_lanes;
  return std::min<int64_t>(llvm::bit_floor<uint64_t>(length), native_lanes);
}

}  // namespace

Vals PointerElements::CombineLanes(mlir::Region& combiner, Vals sums, int lanes) {
  for (int half = lanes / 2; half > 0; half /= 2) {
    sums = EmitCombiner(combiner, MapAll(sums, [&](Val sum) { return LanesOf(sum, 0, half); }),
                        MapAll(sums, [&](Val sum) { return LanesOf(sum, half, half); }));
  }
  return sums;
}

Val PointerElements::Load(const Access& argument) {
  return indices_.Load(memory_.Of(argument.value), OffsetOf(argument));
}

void PointerElements::Finish(PointRef point) {
  KernelBuilder& builder = indices_.builder();
  mlir::Operation& yield = memory_.body->back();
  if (auto assertion = mlir::dyn_cast<graph::AssertOp>(yield.getPrevNode())) {
    builder.When(Any(~Evaluate(assertion.getCondition(), point)), [&] {
      builder.StoreIfZero(memory_.status, builder.Integer(memory_.failure, DType::kU32));
    });
    return;
  }
  // A result may overwrite an argument, so all are computed before any is stored.
  const Vals values = EvaluateAll(yield.getOperands(), point, 1);
  for (auto [index, result] : llvm::enumerate(yield.getOperands()))
    Store(index, OffsetOf(graph::TypeOf(result), point), values[index]);
}

void PointerElements::Store(size_t result, const Index& offset, Val value) {
  indices_.Store(memory_.results[result], offset, value);
}

// If the results lie in lanes, each lane accumulates its own. If there is one result, the lanes lie
// along its row instead, and are combined at the end.
Vals PointerElements::Reduce(graph::ReduceOp reduce, PointRef point) {
  constexpr int64_t kLongEnough = 64;
  const mlir::RankedTensorType type = graph::TypeOf(reduce.getInputs()[0]);
  const graph::Shape stored = graph::IterationOrder(type), order = ReducedOrder(reduce);
  const bool by_rows = LanesOf(point) == 1 && !order.empty() && order.back() == stored.back();
  const auto runs = JoinDims(order, type.getShape(), [&](int64_t major, int64_t minor) {
    return by_rows && llvm::find(stored, major)[1] == minor && type.getDimSize(minor) < kLongEnough;
  });
  const int lanes = by_rows ? RowLanes(runs.back().size, native_lanes_) : LanesOf(point);

  const Vals inits = EvaluateAll(reduce.getInits(), {}, 1);
  Point inner = UnreducedPoint(reduce, point);
  auto from_run = [&](auto& self, size_t depth, const Vals& sums) -> Vals {
    if (depth == runs.size()) {
      Vals elements = EvaluateAll(reduce.getInputs(), inner, LanesOf(inner));
      for (auto [element, init] : llvm::zip(elements, inits))
        element = Extend(element, lanes, init);
      return EmitCombiner(reduce.getCombiner(), sums, elements);
    }
    const int width = by_rows && depth + 1 == runs.size() ? lanes : 1;
    return indices_.ForVectors(runs[depth].size, width, sums,
                               [&](const Index& at, const Vals& next) {
                                 PlaceRun(runs[depth], at, type.getShape(), inner);
                                 return self(self, depth + 1, next);
                               });
  };
  const Vals sums =
      from_run(from_run, 0, MapAll(inits, [&](Val init) { return Splat(init, lanes); }));
  return by_rows ? CombineLanes(reduce.getCombiner(), sums, lanes) : sums;
}

}  // namespace modelc
