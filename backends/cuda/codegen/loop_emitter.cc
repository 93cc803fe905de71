// Emits loop and reduction fusions, with the teams of threads that loop_schedule.h describes.
//
// The element emitter moves a reduction out to where its point is known. If that is the item's own
// block, where a whole team is together, they share it. Anywhere deeper, each thread does its own.

#include "backends/cuda/codegen/kernel.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {
namespace {

using graph::Shape;

class TeamElements : public PointerElements {
 public:
  TeamElements(Kernel& kernel, Function& function, Team team, bool unrolls)
      : PointerElements(function.indices(), function.memory(), 1),
        kernel_(kernel),
        function_(function),
        builder_(function.builder()),
        team_(team),
        unrolls_(unrolls),
        member_(function.thread() / team.stride % team.size) {}

  // Shares 0 to size - 1 between the team. A short row is unrolled, with the same indices each
  // time, so that what one pass over it has loaded or computed is still in registers for the next.
  Vals ForOwn(int64_t size, Vals sums, IndexEmitter::Body body) {
    constexpr int64_t kMostUnrolled = 8;
    if (!unrolls_ || size > kMostUnrolled * team_.size)
      return function_.ForShare(member_, team_.size, size, sums, body);
    for (int64_t first = 0; first < size; first += team_.size) {
      const Index own = member_ + first;
      if (own.max() < size) {
        sums = body(own, sums);
        continue;
      }
      const auto [limited, is_new] = limited_.try_emplace({size, first});
      if (is_new) {
        const Builder::Hoist hoist(builder_, builder_.entry());
        limited->second = function_.Limited(own, size);
      }
      const Index index = limited->second;
      sums = builder_.If(function_.IsBelow(own, size), [&] { return body(index, sums); }, sums);
    }
    return sums;
  }

 private:
  Vals Reduce(graph::ReduceOp reduce, PointRef point) override {
    const mlir::RankedTensorType type = graph::TypeOf(reduce.getInputs()[0]);
    const Shape order = ReducedOrder(reduce);
    if (builder_.block() != builder_.entry() || team_.size == 1 || order.empty())
      return PointerElements::Reduce(reduce, point);
    const LoopRun run = LoopRun::Over(order, type.getShape());
    const bool by_rows = LanesOf(point) == 1 && order.back() == graph::IterationOrder(type).back();
    const int width = by_rows ? LanesFor(kernel_.body(), type.getDimSize(order.back())) : 1,
              lanes = std::max(width, LanesOf(point));

    Point inner = UnreducedPoint(reduce, point);
    const Accumulator accumulator(reduce.getCombiner(), run.size / width / team_.size);
    auto add = [&](const Index& vector, const Vals& partial) {
      PlaceRun(run, vector * width + function_.indices().Lane(width), type.getShape(), inner);
      return accumulator.Add(partial, EvaluateAll(reduce.getInputs(), inner, 1));
    };
    const Vals start = accumulator.Start(EvaluateAll(reduce.getInits(), {}, lanes));
    const Vals sums = accumulator.Finish(ForOwn(run.size / width, start, add));
    return CombineTeam(reduce.getCombiner(), CombineLanes(reduce.getCombiner(), sums, width));
  }

  // Within a warp by shuffles, and between warps through shared memory.
  Vals CombineTeam(mlir::Region& combiner, Vals sums) {
    const int64_t span = team_.size * team_.stride,
                  apart = std::max<int64_t>(team_.stride, kWarpSize);
    for (int distance = team_.stride; distance < std::min(span, apart); distance *= 2) {
      const Vals others = llvm::map_to_vector<2>(
          sums, [&](Val sum) { return builder_.ExchangeWith(sum, distance); });
      sums = EmitCombiner(combiner, sums, others);
    }
    if (span <= apart) return sums;

    IndexEmitter& indices = function_.indices();
    const Index& thread = function_.thread();
    function_.ReuseShared();
    const auto cells = llvm::map_to_vector(sums, [&](Val sum) {
      return function_.AllocateShared(sum.dtype, kBlockThreads * sum.lanes());
    });
    auto offset = [&](const Index& of, Val like) {
      return of * like.lanes() + indices.Lane(like.lanes());
    };
    for (auto [memory, sum] : llvm::zip(cells, sums))
      indices.Store(memory, offset(thread, sum), sum);
    builder_.Barrier();
    auto part = [&](int64_t warp) {
      Vals parts;
      const Index from = thread / span * span + thread % team_.stride + warp * apart;
      for (auto [memory, sum] : llvm::zip(cells, sums))
        parts.push_back(indices.Load(memory, offset(from, sum)));
      return parts;
    };
    Vals total = part(0);
    for (int64_t warp = 1; warp < span / apart; ++warp)
      total = EmitCombiner(combiner, total, part(warp));
    builder_.Barrier();
    return total;
  }

  Kernel& kernel_;
  Function& function_;
  Builder& builder_;
  Team team_;
  bool unrolls_;
  Index member_;
  llvm::DenseMap<std::pair<int64_t, int64_t>, Index> limited_;
};

// Whether each reduction has one result for a whole item. Only a loop keeps any other out of the
// item's own block.
bool SharesEveryReduction(mlir::Block& body, const LoopRun& items) {
  IndexSpace space;
  const Point point = LoopPoint(graph::TypeOf(DomainOf(body)), space);
  const Point of_item = graph::Pick(point, items.dims);
  auto within_item = [&](const Atom* atom) {
    return llvm::is_contained(of_item, Index(atom)) ? Index() : Index(atom);
  };
  return llvm::all_of(TraceAccesses(body, point, space), [&](const Access& access) {
    return !access.value.getDefiningOp<graph::ReduceOp>() ||
           llvm::all_of(access.point, [&](const Index& index) {
             return index.Substitute(within_item).terms().empty();
           });
  });
}

}  // namespace

void Emit(Kernel& kernel, const LoopSchedule& schedule) {
  const graph::ShapeRef shape = graph::ShapeOf(DomainOf(kernel.body()));
  const auto& [outer, inner, item_lanes, inner_lanes, team] = schedule;
  const int64_t items = schedule.Items();
  const int64_t teams = kBlockThreads / team.size;

  Function& function = kernel.AddFunction(llvm::divideCeil(items, teams));
  IndexEmitter& indices = function.indices();
  TeamElements elements(kernel, function, team,
                        inner.size > 1 && SharesEveryReduction(kernel.body(), outer));
  // A team beyond the last item repeats that one, since shuffles and barriers need every thread.
  const Index item = function.block() * teams +
                     (team.stride == 1 ? function.thread() / team.size : function.thread() % teams);
  Point point(shape.size());
  PlaceRun(outer, function.Limited(item, items) * item_lanes + indices.Lane(item_lanes), shape,
           point);
  function.IfBelow(item, items, [&](const Index&) {
    elements.ForOwn(inner.size / inner_lanes, {}, [&](const Index& vector, const Vals& none) {
      PlaceRun(inner, vector * inner_lanes + indices.Lane(inner_lanes), shape, point);
      elements.Finish(point);
      return none;
    });
  });
}

}  // namespace modelc::cuda
