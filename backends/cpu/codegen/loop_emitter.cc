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

  const Size vectors = inner.size / lanes;
  const int64_t chunk = schedule.vectors_per_item;
  const Size chunks = nest.parallel_runs ? 1 : MaxSize(CeilDiv(vectors, chunk), 1);
  Sizes items;
  for (size_t run = 0; run < outer_runs; ++run) items.push_back(nest.runs[run].size);
  if (chunks != 1 || items.empty()) items.push_back(chunks);
  // An open row is often a single chunk. So the quick loop over the last items goes down the rows.
  const bool walks_down = chunks.is_open() && items.size() > 1;
  if (walks_down) std::swap(items.back(), items[items.size() - 2]);

  IndexEmitter& indices = kernel.indices();
  Elements elements = kernel.NewElementEmitter();
  if ((inner.size * unrolled.size).most() >= kLongRun && FillsLines(domain))
    elements.ExpectStoresInOrder();
  elements.ExpectPassesOverRows(schedule.rows);
  if (schedule.unrolls_reductions) elements.UnrollReductions();
  Point point(domain.getRank());
  auto finish_vector = [&](const Index& at) {
    PlaceRun(inner, at, graph::SizesOf(domain), point);
    if (!schedule.interleaves) return elements.Finish(point);
    llvm::SmallVector<Point> points(unrolled.size.fixed(), point);
    for (auto [position, own] : llvm::enumerate(points))
      PlaceRun(unrolled, position, graph::SizesOf(domain), own);
    elements.FinishInterleaved(points);
  };
  auto finish_row = [&] {
    if (!schedule.interleaves || (inner.size % lanes).is_fixed())
      return indices.InLastVector(inner.size, lanes, finish_vector);
    // A partial vector cannot be interleaved.
    KernelBuilder& builder = kernel.builder();
    indices.For(builder.Emit(vectors * lanes), builder.Emit(inner.size), inner.size, finish_vector);
  };
  auto walk_chunk = [&](const Index& which) {
    auto whole = [&](const Index& vector) { finish_vector(vector * lanes + indices.Lane(lanes)); };
    if (chunks == 1) {
      indices.For(vectors, whole);
      return finish_row();
    }
    const Val begin = indices.Emit(which * chunk);
    indices.For(begin, Min(begin + chunk, vectors), vectors, whole);
    if (inner.size % lanes != 0)
      kernel.builder().When(Equal(indices.Emit(which), chunks - 1), finish_row);
  };
  auto emit_item = [&](PointRef item) {
    auto from_run = [&](auto& self, size_t run) -> void {
      if (run + 1 == nest.runs.size()) return walk_chunk(item.back());
      auto enter = [&](const Index& position) {
        PlaceRun(nest.runs[run], position, graph::SizesOf(domain), point);
        self(self, run + 1);
      };
      return run < outer_runs ? enter(item[run]) : indices.For(nest.runs[run].size, enter);
    };
    from_run(from_run, 0);
  };
  // Items may be tiny, so they are found by loops rather than by divisions.
  const Kernel::Cost cost = kernel.CostOfBody(graph::Product(items));
  kernel.ForEachRange(items, cost, [&](PointRef outer, Val begin, Val end) {
    indices.For(begin, end, items.back(), [&](const Index& last) {
      Point item(outer);
      item.push_back(last);
      if (walks_down) std::swap(item.back(), item[item.size() - 2]);
      emit_item(item);
    });
  });
}

}  // namespace modelc::cpu
