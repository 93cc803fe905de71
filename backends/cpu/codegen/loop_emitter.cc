// Emits loop and reduction fusions: vectors along the innermost run, and threads across the rest.

#include <numeric>

#include "backends/cpu/codegen/kernel.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// A long innermost run is cut into work items of about this cost.
constexpr double kChunkCost = 32'000;

int LanesFor(const LoopNest& nest, mlir::RankedTensorType domain, int native_lanes) {
  constexpr int kAccumulators = 4;
  if (!nest.vectorized) return 1;
  int lanes = nest.accumulates ? kAccumulators * native_lanes : native_lanes;
  // A vector that straddled two tiles could not be stored whole.
  for (int64_t tile : graph::LayoutOf(domain).tile_sizes) {
    lanes = tile < lanes ? tile : std::gcd<int64_t>(lanes, tile);
  }
  return lanes;
}

}  // namespace

void EmitLoops(Kernel& kernel) {
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(kernel.body()));
  const LoopNest nest = LoopNest::Of(kernel.body());
  const double cost = TotalCost(kernel.body());
  const int lanes = LanesFor(nest, domain, kernel.lanes());
  const LoopRun& inner = nest.runs.back();
  const size_t outer_runs = nest.parallel_runs.value_or(nest.runs.size() - 1);

  const int64_t vectors = inner.size / lanes, tail = inner.size % lanes;
  const double vector_cost = std::max(cost / domain.getNumElements(), 1.0) * lanes;
  const int64_t chunk =
      std::max<int64_t>(nest.parallel_runs ? vectors : kChunkCost / vector_cost, 1);
  const int64_t chunks = std::max<int64_t>(llvm::divideCeil(vectors, chunk), 1);
  graph::Shape items;
  for (size_t run = 0; run < outer_runs; ++run) items.push_back(nest.runs[run].size);
  items.push_back(chunks);

  IndexEmitter& indices = kernel.indices();
  PointerElements elements = kernel.NewElementEmitter();
  Point point(domain.getRank());
  auto finish_vector = [&](const Index& first, int width) {
    PlaceRun(inner, first + indices.Lane(width), domain.getShape(), point);
    elements.Finish(point);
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
  kernel.ForEachItem(items, cost, [&](PointRef item) {
    auto from_run = [&](auto& self, size_t run) -> void {
      if (run + 1 == nest.runs.size()) return walk_chunk(item.back());
      auto enter = [&](const Index& position) {
        PlaceRun(nest.runs[run], position, domain.getShape(), point);
        self(self, run + 1);
      };
      return run < outer_runs ? enter(item[run]) : indices.For(nest.runs[run].size, enter);
    };
    from_run(from_run, 0);
  });
}

}  // namespace modelc::cpu
