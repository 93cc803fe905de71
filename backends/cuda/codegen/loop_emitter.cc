// Emits loop and reduction fusions, with the teams of threads that loop_schedule.h describes.
//
// The element emitter moves a reduction out to where its point is known. If that is the item's own
// block, where a whole team is together, they share it. Anywhere deeper, each thread does its own.

#include "backends/cuda/codegen/kernel.h"
#include "backends/cuda/codegen/strip_emitter.h"
#include "backends/cuda/codegen/team.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {
namespace {

using graph::Shape;

class TeamElements : public PointerElements {
 public:
  TeamElements(Kernel& kernel, Function& function, const LoopSchedule& schedule, bool unrolls)
      : PointerElements(function.indices(), function.memory(), 1),
        kernel_(kernel),
        function_(function),
        builder_(function.builder()),
        team_(schedule.team),
        rounds_at_once_(schedule.rounds_at_once),
        unrolls_(unrolls),
        member_(MemberOf(function, team_)) {}

  // Shares 0 to size - 1 between the team. A short row is unrolled, with the same indices each
  // time, so that what one pass over it has loaded or computed is still in registers for the next.
  Vals ForOwn(Size size, Vals sums, IndexEmitter::Body body) {
    if (!Unrolls(size)) return function_.ForShare(member_, team_.size, size, sums, body);
    for (int64_t first = 0; first < size.fixed(); first += team_.size) {
      const Index own = member_ + first;
      if (SurelyLess(own.max(), size)) {
        sums = body(own, sums);
        continue;
      }
      const auto [limited, is_new] = limited_.try_emplace({size.fixed(), first});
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
  bool Unrolls(Size size) const {
    constexpr int64_t kMostUnrolled = 8;
    return unrolls_ && size.is_fixed() && size.fixed() <= kMostUnrolled * team_.size;
  }

  // As ForOwn, for a body that stores nothing. The range is cut into equal parts, and each trip of
  // the loop takes a round of every part. A second loop takes what is left.
  Vals ForOwnAtOnce(Size size, Vals sums, IndexEmitter::Body body) {
    const int64_t parts = std::min(rounds_at_once_, size.most() / team_.size);
    if (parts < 2 || Unrolls(size)) return ForOwn(size, sums, body);
    const Size length = size / (parts * team_.size) * team_.size, done = parts * length;
    sums = function_.ForShare(member_, team_.size, length, sums, [&](const Index& at, Vals next) {
      for (int64_t part = 0; part < parts; ++part) next = body(at + length * part, next);
      return next;
    });
    if (done == size) return sums;
    return function_.ForShare(
        member_, team_.size, size - done, sums,
        [&](const Index& at, const Vals& next) { return body(at + done, next); });
  }

  Vals Reduce(graph::ReduceOp reduce, PointRef point) override {
    const mlir::RankedTensorType type = graph::TypeOf(reduce.getInputs()[0]);
    const Shape order = ReducedOrder(reduce);
    if (builder_.block() != builder_.entry() || team_.size == 1 || order.empty())
      return PointerElements::Reduce(reduce, point);
    const LoopRun run = LoopRun::Over(order, graph::SizesOf(type));
    const bool by_rows = LanesOf(point) == 1 && order.back() == graph::IterationOrder(type).back();
    const int width = by_rows ? LanesFor(kernel_.body(), graph::SizesOf(type)[order.back()]) : 1,
              lanes = std::max(width, LanesOf(point));

    Point inner = UnreducedPoint(reduce, point);
    const Accumulator accumulator(reduce.getCombiner(), run.size / width / team_.size);
    auto add = [&](const Index& vector, const Vals& partial) {
      PlaceRun(run, vector * width + function_.indices().Lane(width), graph::SizesOf(type), inner);
      return accumulator.Add(partial, EvaluateAll(reduce.getInputs(), inner, 1));
    };
    const Vals start = accumulator.Start(EvaluateAll(reduce.getInits(), {}, lanes));
    const Vals sums = accumulator.Finish(ForOwnAtOnce(run.size / width, start, add));
    return CombineTeam(
        function_, team_, CombineLanes(reduce.getCombiner(), sums, width),
        [&](const Vals& a, const Vals& b) { return EmitCombiner(reduce.getCombiner(), a, b); });
  }

  Kernel& kernel_;
  Function& function_;
  Builder& builder_;
  Team team_;
  int64_t rounds_at_once_;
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
  if (schedule.strips) return EmitStrips(kernel, *schedule.strips);
  const SizesRef shape = graph::SizesOf(DomainOf(kernel.body()));
  const auto& [outer, inner, item_lanes, inner_lanes, team, rounds_at_once, strips] = schedule;
  const Size items = schedule.Items();
  const int64_t teams = kBlockThreads / team.size;

  Function& function = kernel.AddFunction(CeilDiv(items, teams));
  // Otherwise ptxas saves registers by waiting for each load before it starts the next.
  if (rounds_at_once > 1) function.builder().ExpectResidentBlocks(1);
  IndexEmitter& indices = function.indices();
  TeamElements elements(kernel, function, schedule,
                        inner.size != 1 && SharesEveryReduction(kernel.body(), outer));
  // A team beyond the last item repeats that one, since shuffles and barriers need every thread.
  const Index item = ItemOf(function, team);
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
