// Emits loop and reduction fusions: vectors along the innermost run, and threads across the rest.

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// Along a run of this many elements, few cache lines are left half written.
constexpr int64_t kLongRun = 128;

// Whether neighbours in memory are stored one after another, for at least a cache line.
bool FillsLines(mlir::RankedTensorType domain) {
  const graph::Shape tiles = graph::LayoutOf(domain).tile_sizes;
  return tiles.empty() ||
         tiles.back() * graph::ElementBytes(domain.getElementType()) % kCacheLineBytes == 0;
}

}  // namespace

void Emit(Kernel& kernel, const LoopSchedule& schedule) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(kernel.body()));
  LoopNest nest = LoopNest::Of(kernel.body());
  const int lanes = schedule.lanes;
  const LoopRun unrolled = schedule.interleaves ? nest.runs.pop_back_val() : LoopRun();
  if (schedule.interleaves) nest.parallel_runs.reset();
  const LoopRun& inner = nest.runs.back();
  const size_t outer_runs = nest.parallel_runs.value_or(nest.runs.size() - 1);

  const int64_t vectors = inner.size / lanes, tail = inner.size % lanes;
  const int64_t chunk = schedule.vectors_per_item;
  const int64_t chunks = std::max<int64_t>(llvm::divideCeil(vectors, chunk), 1);
  graph::Shape items;
  for (size_t run = 0; run < outer_runs; ++run) items.push_back(nest.runs[run].size);
  if (chunks > 1 || items.empty()) items.push_back(chunks);

  IndexEmitter& indices = kernel.indices();
  Elements elements = kernel.NewElementEmitter();
  if (inner.size * unrolled.size >= kLongRun && FillsLines(domain)) elements.ExpectStoresInOrder();
  elements.ExpectPassesOverRows(schedule.rows);
  if (schedule.unrolls_reductions) elements.UnrollReductions();
  Point point(domain.getRank());
  auto finish_vector = [&](const Index& first, int width) {
    PlaceRun(inner, first + indices.Lane(width), graph::ShapeOf(domain), point);
    if (!schedule.interleaves) return elements.Finish(point);
    llvm::SmallVector<Point> points(unrolled.size, point);
    for (auto [position, own] : llvm::enumerate(points))
      PlaceRun(unrolled, position, graph::ShapeOf(domain), own);
    elements.FinishInterleaved(points);
  };
  auto walk_chunk = [&](const Index& which) {
    auto whole = [&](const Index& vector) { finish_vector(vector * lanes, lanes); };
    auto rest = [&] { finish_vector(vectors * lanes, tail); };
    if (chunks == 1) {
      indices.For(vectors, whole);
      if (tail > 0) rest();
      return;
    }
    const Val begin = indices.Emit(which * chunk);
    indices.For(begin, Min(begin + chunk, vectors), vectors, whole);
    if (tail > 0) kernel.builder().When(Equal(indices.Emit(which), chunks - 1), rest);
  };
  auto emit_item = [&](PointRef item) {
    auto from_run = [&](auto& self, size_t run) -> void {
      if (run + 1 == nest.runs.size()) return walk_chunk(item.back());
      auto enter = [&](const Index& position) {
        PlaceRun(nest.runs[run], position, graph::ShapeOf(domain), point);
        self(self, run + 1);
      };
      return run < outer_runs ? enter(item[run]) : indices.For(nest.runs[run].size, enter);
    };
    from_run(from_run, 0);
  };
  // Items may be tiny, so they are found by loops rather than by divisions.
  kernel.ForEachRange(items, TotalCost(kernel.body()), [&](PointRef outer, Val begin, Val end) {
    indices.For(begin, end, items.back(), [&](const Index& last) {
      Point item(outer);
      item.push_back(last);
      emit_item(item);
    });
  });
}

}  // namespace modelc::cpu
