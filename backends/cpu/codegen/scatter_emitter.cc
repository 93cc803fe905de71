// Emits a scatter. Its results hold its inputs already, so it touches only what it updates.
//
// Two updates that differ along some dimension can meet at one place only if an index tells them
// to. Threads and lanes are spread along dimensions where none can. Threads may also share out the
// places: each call tests all the indices with vectors, and applies the updates to the places of
// its *owners*. Either way, each place gets its updates in order.
//
// A kernel that counts terms keeps a sum of rows from drifting. Whenever a place has had about a
// thousand more, it moves their sum to a second table, and adds that back at the end.

#include <cmath>

#include "backends/cpu/codegen/kernel.h"
#include "backends/cpu/codegen/lane_masks.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/loops.h"
#include "compiler/combiners.h"
#include "compiler/indexing/scatter_runs.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// In the units of ElementCost, since it is applied by itself.
constexpr double kCostOfRow = 64;

class ScatterEmitter {
 public:
  ScatterEmitter(Kernel& kernel, const ScatterSchedule& schedule)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        elements_(kernel.NewElementEmitter()),
        schedule_(schedule),
        scatter_(mlir::cast<graph::ScatterOp>(kernel.root())),
        runs_(scatter_),
        shape_(graph::SizesOf(scatter_.getUpdates()[0])),
        point_(shape_.size()) {
    const graph::Shape order = graph::IterationOrder(graph::TypeOf(scatter_.getUpdates()[0]));
    for (int64_t dim : order) {
      const bool is_vector = dim == order.back() && (schedule.lanes > 1 || runs_.row_width != 1);
      LoopRun& run = is_vector                                    ? vector_
                     : llvm::is_contained(runs_.serial.dims, dim) ? serial_
                                                                  : parallel_;
      run.Append(dim, shape_);
    }
    if (!scatter_->hasAttr(kCountsTermsAttribute)) return;
    counts_ = kernel.AllocateScratch(DType::kI64, parallel_.size * runs_.places);
    for (auto [result, memory] : llvm::zip(scatter_.getResults(), kernel.results())) {
      totals_.push_back(kernel.AllocateScratch(
          memory.dtype, graph::StorageSize(graph::TypeOf(result)) / SizeOf(memory.dtype)));
    }
  }

  void Emit() {
    const int64_t owners = schedule_.owners;
    const double rows = kCostOfRow * (parallel_.size * serial_.size).typical();
    const Kernel::Cost cost(TotalCost(kernel_.body()) + rows, serial_.size * vector_.size);
    // Without updates, there may be no index to read either.
    const Size items = IfLess(0, serial_.size * vector_.size, parallel_.size, 0);
    kernel_.ForEachRange({items, owners}, cost, [&](PointRef item, Val begin, Val end) {
      item_ =
          items == parallel_.size ? item[0] : indices_.Bind(indices_.Emit(item[0]), parallel_.size);
      PlaceRun(parallel_, item_, shape_, point_);
      first_place_ = begin * runs_.places / owners;
      end_place_ = end * runs_.places / owners;
      if (counts_) ForOwnPlaces([&](const Index& place) { SetCount(place, builder_.Integer(0)); });
      Walk();
      if (counts_) ForOwnPlaces([&](const Index& place) { AddTotalBack(place); });
    });
  }

 private:
  void Walk() {
    const bool has_elements = vector_.size == 1 && !counts_;
    const int lanes = std::min(4 * kernel_.lanes(), kMostMaskLanes);
    const Size blocks = has_elements || schedule_.owners > 1 ? serial_.size / lanes : 0;
    indices_.For(blocks, [&](const Index& block) {
      const ElementEmitter::Update update = Locate(block * lanes + indices_.Lane(lanes));
      const Val mask = MaskOf(Splat(IsOwn(update), lanes));
      if (has_elements) return ApplyElements(update, mask, lanes);
      ForEachLane(mask, {}, [&](Val lane, const Vals& none) {
        ApplyRow(block * lanes + indices_.Bind(lane, lanes));
        return none;
      });
    });
    indices_.For(serial_.size - blocks * lanes,
                 [&](const Index& position) { ApplyRow(position + blocks * lanes); });
  }

  // The updates at this position of the serial run, in the first column.
  ElementEmitter::Update Locate(const Index& position) {
    PlaceRun(serial_, position, shape_, point_);
    PlaceRun(vector_, 0, shape_, point_);
    return elements_.PlaceUpdate(scatter_, point_);
  }

  Val IsOwn(const ElementEmitter::Update& update) {
    if (schedule_.owners == 1) return update.fits;
    const DType dtype = runs_.places.most() <= INT32_MAX ? DType::kU32 : DType::kU64;
    return update.fits &
           (indices_.Emit(runs_.PlaceOf(update.place), dtype) - Cast(first_place_, dtype) <
            Cast(end_place_ - first_place_, dtype));
  }

  // The offsets and the updates are computed as vectors, and only combined one at a time.
  void ApplyElements(const ElementEmitter::Update& update, Val mask, int lanes) {
    const Index offset = OffsetOf({scatter_.getResult(0), update.place});
    Vals vectors = elements_.EvaluateAll(scatter_.getUpdates(), point_, lanes);
    vectors.push_back(Splat(indices_.EmitNarrow(offset), lanes));
    llvm::SmallVector<Pointer> arrays;
    for (const Val vector : vectors)
      builder_.Store(arrays.emplace_back(builder_.Scratch(vector.dtype, lanes)), vector);

    auto apply = [&](Val lane, const Vals& none) {
      auto load = [&](Pointer array, Val at) { return builder_.Load(builder_.Advance(array, at)); };
      Vals fresh = llvm::map_to_vector<2>(arrays, [&](Pointer array) { return load(array, lane); });
      const Val at = Cast(fresh.pop_back_val(), DType::kI64);
      const Vals old =
          llvm::map_to_vector<2>(kernel_.results(), [&](Pointer table) { return load(table, at); });
      const Vals combined = EmitCombiner(scatter_.getCombiner(), old, fresh);
      for (auto [table, value] : llvm::zip(kernel_.results(), combined))
        builder_.Store(builder_.Advance(table, at), value);
      return none;
    };
    auto apply_all = [&] {
      constexpr int kUnrolled = 4;
      indices_.For(lanes / kUnrolled, [&](const Index& group) {
        for (int lane = 0; lane < kUnrolled; ++lane)
          apply(indices_.Emit(group * kUnrolled + lane), {});
      });
    };
    builder_.When(Equal(mask, ~uint64_t{0} >> (kMostMaskLanes - lanes)), apply_all,
                  [&] { ForEachLane(mask, {}, apply); });
  }

  void ApplyRow(const Index& position) {
    auto apply_vectors = [&](bool may_not_fit) {
      indices_.CoverWithVectors(vector_.size, schedule_.lanes, [&](const Index& columns) {
        PlaceRun(vector_, columns, shape_, point_);
        const ElementEmitter::Update update = elements_.PlaceUpdate(scatter_, point_);
        if (!may_not_fit) return elements_.Apply(scatter_, point_, update);
        builder_.When(Any(update.fits), [&] { elements_.Apply(scatter_, point_, update); });
      });
    };
    if (schedule_.owners == 1 && !counts_) {
      PlaceRun(serial_, position, shape_, point_);
      return apply_vectors(/*may_not_fit=*/true);
    }
    const ElementEmitter::Update row = Locate(position);
    builder_.When(IsOwn(row), [&] {
      apply_vectors(/*may_not_fit=*/false);
      if (counts_) CountTerm(runs_.PlaceOf(row.place));
    });
  }

  // The terms of one block of a sum. There are then no more blocks than that either.
  Val Period() {
    if (serial_.size.is_open())
      return Max(1 << ((Log2Ceil(builder_, serial_.size) + 1) >> 1), kSumBlock);
    const auto root = static_cast<int64_t>(std::sqrt(serial_.size.fixed()));
    return builder_.Integer(llvm::bit_ceil<uint64_t>(std::max(kSumBlock, root)));
  }

  Val CountOf(const Index& place) { return indices_.Load(*counts_, item_ * runs_.places + place); }
  void SetCount(const Index& place, Val count) {
    indices_.Store(*counts_, item_ * runs_.places + place, count);
  }

  void ForOwnPlaces(llvm::function_ref<void(const Index&)> body) {
    indices_.For(first_place_, end_place_, runs_.places, body);
  }

  // Gives `body` each result and its totals, with the offset of each vector of a place.
  void ForRowAt(const Index& place,
                llvm::function_ref<void(Pointer sums, Pointer totals, const Index& offset)> body) {
    indices_.CoverWithVectors(vector_.size, schedule_.lanes, [&](const Index& columns) {
      PlaceRun(vector_, columns, shape_, point_);
      Point point = WindowPoint(scatter_.getWindow(), point_);
      for (auto [dim, index] : llvm::zip(runs_.indexed, Delinearize(place, runs_.indexed_sizes)))
        point[dim] = index;
      for (auto [sums, totals] : llvm::zip(kernel_.results(), totals_))
        body(sums, totals, OffsetOf({scatter_.getResult(0), point}));
    });
  }

  void CountTerm(const Index& place) {
    const Val count = CountOf(place) + 1;
    SetCount(place, count);
    builder_.When(Equal(count & (Period() - 1), 0), [&] {
      ForRowAt(place, [&](Pointer sums, Pointer totals, const Index& offset) {
        const Val sum = indices_.Load(sums, offset);
        indices_.Store(totals, offset,
                       Select(Equal(count, Period()), sum, indices_.Load(totals, offset) + sum));
        indices_.Store(sums, offset, sum.Like(-0.0));
      });
    });
  }

  void AddTotalBack(const Index& place) {
    builder_.When(CountOf(place) >= Period(), [&] {
      ForRowAt(place, [&](Pointer sums, Pointer totals, const Index& offset) {
        indices_.Store(sums, offset, indices_.Load(totals, offset) + indices_.Load(sums, offset));
      });
    });
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  Elements elements_;
  const ScatterSchedule& schedule_;
  graph::ScatterOp scatter_;
  ScatterRuns runs_;
  SizesRef shape_;  // Of the updates.
  LoopRun parallel_, serial_, vector_;
  // If it counts terms: the count of each place, and the second table of each result.
  std::optional<Pointer> counts_;
  llvm::SmallVector<Pointer, 2> totals_;

  // Of the work items that are being emitted.
  Index item_;
  Point point_;
  Val first_place_, end_place_;
};

}  // namespace

void Emit(Kernel& kernel, const ScatterSchedule& schedule) {
  ScatterEmitter(kernel, schedule).Emit();
}

}  // namespace modelc::cpu
