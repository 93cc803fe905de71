// Emits a sort, whose rows are those of row_sort.h.

#include "backends/cuda/codegen/row_sort.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {

void Emit(Kernel& kernel, const SortSchedule& schedule) {
  auto sort = mlir::cast<graph::SortOp>(kernel.root());
  const int64_t dim = sort.getDim();
  const LoopRun others = LoopRun::Across(sort.getType(), dim);
  auto point_at = [&](const Index& row, const Index& position) {
    Point point(graph::RankOf(sort));
    PlaceRun(others, row, graph::SizesOf(sort), point);
    point[dim] = position;
    return point;
  };

  const SortRecords records(sort);
  RowSort rows{.records = records,
               .rows = others.size,
               .length = graph::SizesOf(sort.getKeys()[0])[dim],
               .count = graph::SizesOf(sort)[dim]};
  rows.element = [&](Function& function, const Index& row, const Index& position) {
    return function.NewElementEmitter().EvaluateAll(sort.getKeys(), point_at(row, position), 1);
  };
  rows.write = [&](Function& function, const Index& row, const Index& rank, Val field) {
    function.indices().Store(function.memory().results[0], OffsetOf({sort, point_at(row, rank)}),
                             records.PositionOf({field}));
  };
  rows.may_borrow_result = rows.count == rows.length;
  SortRows(kernel, rows, schedule);
}

}  // namespace modelc::cuda
