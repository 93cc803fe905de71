// Emits a scan: one pass along its dimension, with vectors across the innermost if that is another.

#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {

void Emit(Kernel& kernel, const ScanSchedule& schedule) {
  auto scan = mlir::cast<graph::ScanOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t along = scan.getDim();
  graph::Shape others = graph::IterationOrder(type);
  LoopRun across;
  if (!others.empty() && others.back() != along) across.Append(others.back(), type.getShape());
  llvm::erase_if(others,
                 [&](int64_t dim) { return dim == along || llvm::is_contained(across.dims, dim); });
  const LoopRun outer = LoopRun::Over(others, type.getShape());
  // One long chain of f32 additions would lose digits that a sum in any other order keeps.
  const bool widens = IsFloatSum(scan.getCombiner());

  IndexEmitter& indices = kernel.indices();
  Elements elements = kernel.NewElementEmitter();
  Point point(type.getRank());
  auto evaluate = [&](mlir::ValueRange values, PointRef at, int lanes) {
    return llvm::map_to_vector<2>(values, [&](mlir::Value value) {
      return Splat(Convert(elements.Evaluate(value, at), widens ? DType::kF64 : DTypeOf(value)),
                   lanes);
    });
  };
  auto step = [&](const Index& position, Vals sums) {
    point[along] = position;
    const Vals terms = evaluate(scan.getInputs(), point, 1);
    if (widens) {
      for (auto [sum, term] : llvm::zip(sums, terms)) sum = sum + term;
    } else {
      sums = EmitCombiner(scan.getCombiner(), sums, terms);
    }
    for (auto [result, memory, sum] : llvm::zip(scan.getResults(), kernel.results(), sums)) {
      indices.Store(memory, OffsetOf({result, point}), Convert(sum, memory.dtype));
    }
    return sums;
  };
  kernel.ForEachItem(outer.size, TotalCost(kernel.body()), [&](PointRef item) {
    PlaceRun(outer, item[0], type.getShape(), point);
    indices.ForVectors(across.size, schedule.lanes, [&](const Index& columns) {
      PlaceRun(across, columns, type.getShape(), point);
      indices.For(type.getDimSize(along), evaluate(scan.getInits(), {}, columns.lanes()), step);
    });
  });
}

}  // namespace modelc::cpu
