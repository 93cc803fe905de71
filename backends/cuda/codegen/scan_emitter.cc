// Emits a scan, whose lines are those of line_scan.h.

#include "backends/cuda/codegen/line_scan.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {

void Emit(Kernel& kernel, const ScanSchedule& schedule) {
  auto scan = mlir::cast<graph::ScanOp>(kernel.root());
  mlir::Region& combiner = scan.getCombiner();
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const LoopRun others = LoopRun::Across(type, scan.getDim());
  auto point_at = [&](const Index& line, const Index& position) {
    Point point(type.getRank());
    PlaceRun(others, line, graph::SizesOf(type), point);
    point[scan.getDim()] = position;
    return point;
  };

  Lines lines{.count = others.size,
              .length = graph::SizesOf(type)[scan.getDim()],
              .is_commutative = IsFloatSum(combiner) || !DependsOnOrder(combiner)};
  for (const mlir::Value result : scan.getResults()) lines.dtypes.push_back(DTypeOf(result));
  lines.combine = [&](const Vals& earlier, const Vals& later) {
    return EmitCombiner(combiner, earlier, later);
  };
  lines.identity = [&](Function&, PointerElements& elements) {
    return elements.EvaluateAll(scan.getInits(), {}, 1);
  };
  lines.read = [&](Function&, PointerElements& elements, const Index& line, const Index& position) {
    return elements.EvaluateAll(scan.getInputs(), point_at(line, position), 1);
  };
  lines.write = [&](Function& function, const Index& line, const Index& position,
                    const Vals& sums) {
    for (auto [result, memory, sum] : llvm::zip(scan.getResults(), function.memory().results, sums))
      function.indices().Store(memory, OffsetOf({result, point_at(line, position)}), sum);
  };
  ScanLines(kernel, lines, schedule);
}

}  // namespace modelc::cuda
