#include "backends/cpu/codegen/elements.h"

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/narrow_rows.h"
#include "backends/cpu/codegen/vectors.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"
#include "llvm/Support/SaveAndRestore.h"

namespace modelc::cpu {
namespace {

constexpr int64_t kLeastAhead = 512;  // Elements.
// A narrower vector is loaded well enough lane by lane.
constexpr int kFewestLanes = 4;

int64_t MinorDim(mlir::Value value) { return graph::IterationOrder(graph::TypeOf(value)).back(); }

}  // namespace

Streams StreamsOf(const KernelMemory& memory, KernelBuilder& builder, graph::ShapeRef streamed,
                  const Description& cpu) {
  Streams streams;
  for (auto [result, place] : llvm::enumerate(memory.results)) {
    std::optional<Val>& is_fresh = streams.emplace_back();
    if (!llvm::is_contained(streamed, static_cast<int64_t>(result))) continue;
    // A result that overwrites an argument is in the cache already.
    is_fresh = builder.Integer(1, DType::kBool);
    for (const Pointer& argument : memory.arguments)
      is_fresh = *is_fresh & NotEqual(builder.AddressOf(argument), builder.AddressOf(place));
    const Size bytes = graph::StorageSize(graph::TypeOf(memory.body->back().getOperand(result)));
    if (bytes.is_open()) is_fresh = *is_fresh & (builder.Emit(bytes) >= cpu.LeastStreamedBytes());
  }
  return streams;
}

void Elements::ExpectPassesOverRows(const RowPasses& rows) {
  costly_ = rows.kept;
  far_.insert_range(rows.prefetched);
}

// A result may overwrite an argument, so all the points are computed before any is stored.
void Elements::FinishInterleaved(llvm::ArrayRef<Point> points) {
  held_.resize(memory_.results.size());
  for (const Point& point : points) Finish(point);
  const llvm::SmallVector<Vals> results = std::exchange(held_, {});
  const int lanes = LanesOf(points[0]);
  const Index first = AtLane(OffsetOf({DomainOf(*memory_.body), points[0]}), 0);
  for (auto [result, vectors] : llvm::enumerate(results)) {
    for (auto [number, vector] : llvm::enumerate(Interleaved(vectors)))
      Store(result, first + number * lanes + indices_.Lane(lanes), vector);
  }
}

// The first row that is asked of a costly op is computed whole, before the loops along it.
Vals Elements::Compute(mlir::Operation* op, PointRef point) {
  const llvm::SaveAndRestore in_gather(is_in_gather_,
                                       is_in_gather_ || mlir::isa<graph::GatherOp>(op));
  if (!costly_.contains(op)) return PointerElements::Compute(op, point);
  const mlir::Value value = op->getResult(0);
  const int64_t minor = MinorDim(value), room = costly_[op];
  const Size length = graph::SizesOf(value)[minor];
  Point row(point);
  row[minor] = 0;
  if (LanesOf(row) > 1 || indices_.ScopeOf(row, floor_) == indices_.builder().block())
    return PointerElements::Compute(op, point);
  KernelBuilder& builder = indices_.builder();
  const bool always_fits = length.most() <= room;
  if (!kept_.contains(op)) {
    const KernelBuilder::Hoist hoist(builder, indices_.ScopeOf(row, floor_));
    const Pointer elements = builder.Scratch(DTypeOf(value), room);
    Point along = row;
    // A partial vector costs as much as a whole one.
    const int lanes = (length % (2 * lanes_)).is_fixed() ? 2 * lanes_ : lanes_;
    auto fill = [&] {
      indices_.CoverWithVectors(length, lanes, [&](const Index& at) {
        along[minor] = at;
        indices_.Store(elements, at, PointerElements::Compute(op, along)[0]);
      });
    };
    always_fits ? fill() : builder.When(builder.Emit(length) <= room, fill);
    kept_[op] = {row, elements};
  }
  if (kept_[op].row != row) return PointerElements::Compute(op, point);
  auto load = [&] { return Vals{indices_.Load(kept_[op].elements, point[minor])}; };
  if (always_fits) return load();
  auto compute = [&] {
    return Vals{Splat(PointerElements::Compute(op, point)[0], LanesOf(point))};
  };
  return builder.If(builder.Emit(length) <= room, load, compute);
}

Vals Elements::Reduce(graph::ReduceOp reduce, PointRef point) {
  if (const int rows = RowsInVector(reduce, point, lanes_); rows > 1)
    return ReduceNarrowRows(*this, indices_, reduce, point, rows);
  const SizesRef shape = graph::SizesOf(reduce.getInputs()[0]);
  const LoopRun run = LoopRun::Over(ReducedOrder(reduce), shape);
  if (!unrolls_reductions_ || run.size.is_open() || run.size.fixed() > kLongestUnrolled)
    return PointerElements::Reduce(reduce, point);
  Vals sums = EvaluateAll(reduce.getInits(), {}, LanesOf(point));
  Point inner = UnreducedPoint(reduce, point);
  for (int64_t position = 0; position < run.size.fixed(); ++position) {
    PlaceRun(run, position, shape, inner);
    sums = EmitCombiner(reduce.getCombiner(), sums,
                        EvaluateAll(reduce.getInputs(), inner, LanesOf(point)));
  }
  return sums;
}

// The first load to be emitted is in the pass that has most else to do.
Val Elements::Load(const Access& argument) {
  const Index offset = OffsetOf(argument);
  if (offset.ConsecutiveFrom() && far_.erase(argument.value)) {
    const Size row = graph::SizesOf(argument.value)[MinorDim(argument.value)];
    PrefetchLines(indices_, memory_.Of(argument.value), offset + MaxSize(row, kLeastAhead));
  }
  const int lanes = offset.lanes();
  if (lanes < kFewestLanes || indices_.IsPartial(offset)) return PointerElements::Load(argument);
  const Size stride = offset.FactorOf(indices_.Lane(lanes).AsAtom()).value_or(0);
  const Index first = offset - indices_.Lane(lanes) * stride;
  if (first.lanes() > 1 && is_in_gather_)
    return LookUp(indices_, memory_.Of(argument.value), offset);
  if (first.lanes() > 1) {
    if (const auto nearby = LoadNearby(indices_, memory_.Of(argument.value), offset))
      return *nearby;
  }
  // That takes a shuffle for each vector that the lanes span, in place of a load for each lane.
  if (first.lanes() == 1 && lanes <= lanes_ && stride.is_fixed() && stride.fixed() > 2 &&
      stride.fixed() <= lanes / 2)
    return LoadStrided(indices_, memory_.Of(argument.value), first, stride.fixed(), lanes);
  return PointerElements::Load(argument);
}

// A line that is left half written goes to memory slowly.
void Elements::Store(size_t result, const Index& offset, Val value) {
  if (!held_.empty()) return held_[result].push_back(Splat(value, offset.lanes()));
  const int64_t unit = in_order_ ? 16 : kCacheLineBytes;
  const std::optional<Index> first = offset.ConsecutiveFrom();
  auto store = [&] { PointerElements::Store(result, offset, value); };
  if (!streams_[result] || !first || offset.lanes() * SizeOf(value.dtype) % unit != 0)
    return store();
  KernelBuilder& builder = indices_.builder();
  Pointer place = indices_.Advance(memory_.results[result], *first);
  place.alignment = unit;
  builder.When(
      *streams_[result] & Equal(builder.AddressOf(place) % unit, 0),
      [&] { builder.StoreStreaming(place, Splat(value, offset.lanes())); }, store);
}

}  // namespace modelc::cpu
