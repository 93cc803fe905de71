// Emits a scan. Its dimension is the innermost of steps and of loops, and carries the sums along.
//
// If that is where the lanes lie, each vector is first scanned in itself: every lane takes in the
// one 1 before it, then 2, 4 and so on.

#include "backends/tpu/codegen/elements.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::tpu {
namespace {

using graph::Shape;

Vals ScanLanes(Builder& builder, mlir::Region& combiner, Vals sums, int64_t length) {
  const Val lane = builder.Iota(Axis::lanes_);
  for (int distance = 1; distance < std::min(length, kLanes); distance *= 2) {
    const Vals earlier = llvm::map_to_vector<2>(
        sums, [&](Val sum) { return builder.Permute(sum, Axis::lanes_, lane - distance); });
    for (auto [sum, combined] : llvm::zip(sums, EmitCombiner(combiner, earlier, sums))) {
      sum = Select(lane < distance, sum, combined);
    }
  }
  return sums;
}

}  // namespace

void EmitScan(Kernel& kernel) {
  auto scan = mlir::cast<graph::ScanOp>(kernel.root());
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const graph::ShapeRef sizes = type.getShape();
  const int64_t along = scan.getDim();
  const Shape others = LoopRun::Across(type, along).dims;
  const Grid& grid = kernel.schedule().grid;
  const Spread& spread = grid.spread;

  Builder& builder = kernel.builder();
  Indices& indices = kernel.indices();
  Pipeline pipeline(kernel, grid);
  Elements elements(kernel, pipeline);
  Point point(type.getRank());
  auto advance = [&](const Vals& carried) {
    Vals sums = elements.EvaluateAll(scan.getInputs(), point, 1);
    if (spread.lane_axis == along)
      sums = ScanLanes(builder, scan.getCombiner(), sums, sizes[along]);
    sums = EmitCombiner(scan.getCombiner(), carried, sums);
    for (auto [result, sum] : llvm::enumerate(sums)) {
      elements.memory().Store(result, point, sum);
      if (spread.lane_axis == along)
        sum = builder.Permute(sum, Axis::lanes_, builder.Integer(kLanes - 1, DType::kI32));
    }
    return sums;
  };

  // Between steps, the sums wait in VMEM.
  pipeline.Run([&](PointRef origin) {
    indices.ForEachVector(grid, origin, others, point, [&] {
      Vals sums = elements.EvaluateAll(scan.getInits(), {}, builder.rows() * kLanes);
      const Point within =
          llvm::map_to_vector<4>(others, [&](int64_t dim) { return point[dim] - origin[dim]; });
      const Shape counts = llvm::map_to_vector<6>(
          within, [](const Index& index) { return index.max().fixed() + 1; });
      llvm::SmallVector<Place> kept;
      for (size_t i = 0; grid.Steps(along) > 1 && i < sums.size(); ++i) {
        const int64_t size = graph::Product(counts);
        kept.push_back({builder.Allocate(sums[i].dtype, size), 0, Linearize(within, counts), size});
        sums[i] =
            Select(Equal(indices.Emit(origin[along]), 0), sums[i], elements.memory().Load(kept[i]));
      }
      for (auto [place, sum] :
           llvm::zip(kept, indices.ForEachVector(grid, origin, along, point, sums, advance))) {
        elements.memory().Store(place, sum);
      }
    });
  });
}

}  // namespace modelc::tpu
