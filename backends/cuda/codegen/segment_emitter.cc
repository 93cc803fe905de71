// After a stable sort by place, the updates of each place are a *segment* of neighbouring ranks.
// There is a thread for each rank and column, and those at the start of a segment apply it in
// order.
//
// One place may get most of the updates. So if the combiner is associative, further functions first
// combine each aligned *chunk* of 32 ranks that lies within one segment, then each of 1,024, and so
// on. A thread takes a whole chunk in one step, which also keeps a long sum from drifting.

#include "backends/cuda/codegen/segment_emitter.h"

#include "backends/cuda/codegen/ordering_schedules.h"
#include "backends/cuda/codegen/row_sort.h"
#include "backends/cuda/codegen/scratch.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/scatter_runs.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kChunksPerChunk = 32;
// For an open number of updates. Even kMostCount of them make under 2,000 chunks of this length.
constexpr int64_t kLongestOpenSpan = 1 << 20;

bool KeepsOnlyTheLast(mlir::Region& combiner) {
  return llvm::equal(combiner.front().back().getOperands(),
                     combiner.getArguments().take_back(combiner.getNumArguments() / 2));
}

class SegmentEmitter {
 public:
  SegmentEmitter(Kernel& kernel, const ScatterSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        scatter_(mlir::cast<graph::ScatterOp>(kernel.root())),
        runs_(scatter_),
        length_(runs_.serial.size),
        records_(length_, PlaceBits(runs_)),
        is_sum_(IsFloatSum(scatter_.getCombiner())),
        sorted_(kernel, DType::kU64, runs_.batch.size * length_) {
    for (const mlir::Value result : scatter_.getResults())
      dtypes_.push_back(is_sum_ ? ComputeType(DTypeOf(result)) : DTypeOf(result));
  }

  void Emit() {
    kernel_.AddCounts(runs_.places);
    Sort();
    if (KeepsOnlyTheLast(scatter_.getCombiner())) return ApplyLastUpdates();
    if (is_sum_ || !DependsOnOrder(scatter_.getCombiner())) {
      // A few more steps of one thread cost less than a launch.
      for (int64_t span = kChunksPerChunk; 8 * span < length_.most(); span *= kChunksPerChunk) {
        if (length_.is_open() && span > kLongestOpenSpan) break;
        CombineChunks(span);
      }
    }
    ApplySegments();
  }

 private:
  // The totals of the chunks of one length. Only those that lie within a segment are written.
  struct Level {
    int64_t span;
    Size chunks;
    ScratchArrays totals;
  };

  struct Thread {
    Function& function;
    Index batch, columns;
  };

  Point PointAt(const Index& batch, const Index& position, const Index& columns) {
    const SizesRef shape = graph::SizesOf(scatter_.getUpdates()[0]);
    Point point(shape.size());
    PlaceRun(runs_.batch, batch, shape, point);
    PlaceRun(runs_.serial, position, shape, point);
    PlaceRun(runs_.columns, columns, shape, point);
    return point;
  }

  // Updates that do not fit get a place after all the others.
  void Sort() {
    RowSort sort{
        .records = records_, .rows = runs_.batch.size, .length = length_, .count = length_};
    sort.element = [&](Function& function, const Index& batch, const Index& position) {
      const ElementEmitter::Update update =
          function.NewElementEmitter().PlaceUpdate(scatter_, PointAt(batch, position, 0));
      return Vals{Select(update.fits,
                         function.indices().Emit(runs_.PlaceOf(update.place), DType::kU32),
                         function.builder().Emit(runs_.places, DType::kU32))};
    };
    sort.write = [&](Function& function, const Index& batch, const Index& rank, Val field) {
      sorted_.Store(function, batch * length_ + rank, {field});
    };
    SortRows(kernel_, sort, schedule_.sort);
  }

  Val FieldAt(const Thread& thread, const Index& rank) {
    return sorted_.Load(thread.function, thread.batch * length_ + rank)[0];
  }

  // Whether the rank exists, and has this place.
  Val Has(const Thread& thread, const Index& rank, Val place) {
    IndexEmitter& indices = thread.function.indices();
    const Val number = thread.function.EmitBeside(rank, length_);
    const Val there = SortRecords::WordIn(FieldAt(thread, indices.BindClamped(number, length_)));
    return (number >= 0) & (number < length_) & Equal(there, place);
  }

  Point PointAt(const Thread& thread, const Index& rank) {
    const Val position = records_.PositionOf({FieldAt(thread, rank)});
    return PointAt(thread.batch, thread.function.indices().Bind(position, length_), thread.columns);
  }

  Vals Widened(Vals values) const {
    for (auto [value, dtype] : llvm::zip(values, dtypes_))
      value = Splat(Convert(value, dtype), schedule_.lanes);
    return values;
  }

  Vals Combine(Vals sums, const Vals& terms) {
    if (!is_sum_) return EmitCombiner(scatter_.getCombiner(), sums, terms);
    for (auto [sum, term] : llvm::zip(sums, terms)) sum = sum + term;
    return sums;
  }

  Index OffsetIn(const Level& level, const Thread& thread, const Index& chunk) const {
    return (thread.batch * level.chunks + chunk) * runs_.columns.size + thread.columns;
  }

  // The total of a chunk of the last of these levels, or a single update if there are none.
  Vals TermAt(const Thread& thread, llvm::ArrayRef<Level> levels, const Index& number) {
    if (!levels.empty())
      return levels.back().totals.Load(thread.function, OffsetIn(levels.back(), thread, number));
    const Point point = PointAt(thread, number);
    return Widened(
        thread.function.NewElementEmitter().EvaluateAll(scatter_.getUpdates(), point, 1));
  }

  // Adds a function with a thread for each of `count` things, and each vector of columns.
  void ForEach(Size count, llvm::function_ref<void(const Thread&, const Index&)> body) {
    const Size vectors = runs_.columns.size / schedule_.lanes;
    const Size threads = runs_.batch.size * count * vectors;
    Function& function = kernel_.AddFunction(CeilDiv(threads, kBlockThreads));
    function.IfBelow(
        function.block() * kBlockThreads + function.thread(), threads, [&](const Index& number) {
          // Neighbouring threads take neighbouring columns only if those are neighbours in memory.
          const bool has_rows = runs_.row_width != 1;
          const Index vector = has_rows ? number % vectors : number / count % vectors;
          const Index columns = vector * schedule_.lanes + function.indices().Lane(schedule_.lanes);
          body({function, number / (count * vectors), columns},
               has_rows ? number / vectors % count : number % count);
        });
  }

  void CombineChunks(int64_t span) {
    const Size chunks = length_ / span;
    const Level level{
        span, chunks, {kernel_, dtypes_, runs_.batch.size * chunks * runs_.columns.size}};
    ForEach(chunks, [&](const Thread& thread, const Index& chunk) {
      Function& function = thread.function;
      const Val place = SortRecords::WordIn(FieldAt(thread, chunk * span));
      function.builder().When(
          (place < runs_.places) & Has(thread, chunk * span + (span - 1), place), [&] {
            const Index first = chunk * kChunksPerChunk;
            const Vals total = function.indices().For(
                kChunksPerChunk - 1, TermAt(thread, levels_, first),
                [&](const Index& other, const Vals& sums) {
                  return Combine(sums, TermAt(thread, levels_, first + 1 + other));
                });
            level.totals.Store(function, OffsetIn(level, thread, chunk), total);
          });
    });
    levels_.push_back(level);
  }

  // Gives the terms of the longest chunk that starts at `rank` in its segment, and then its length.
  Vals NextTerms(const Thread& thread, llvm::ArrayRef<Level> levels, const Index& rank, Val place) {
    Builder& builder = thread.function.builder();
    IndexEmitter& indices = thread.function.indices();
    const int64_t span = levels.empty() ? 1 : levels.back().span;
    auto take = [&] {
      const Index number =
          levels.empty() ? rank : thread.function.Limited(rank / span, levels.back().chunks);
      Vals terms = TermAt(thread, levels, number);
      terms.push_back(builder.Integer(span, DType::kI32));
      return terms;
    };
    if (levels.empty()) return take();
    const Vals is_whole = builder.If(Equal(indices.EmitNarrow(rank % span), 0),
                                     [&] { return Vals{Has(thread, rank + (span - 1), place)}; },
                                     {builder.Zero(DType::kBool)});
    return builder.If(is_whole[0], take,
                      [&] { return NextTerms(thread, levels.drop_back(), rank, place); });
  }

  void ApplySegments() {
    ForEach(length_, [&](const Thread& thread, const Index& first) {
      Builder& builder = thread.function.builder();
      IndexEmitter& indices = thread.function.indices();
      const auto& results = thread.function.memory().results;
      const Val place = SortRecords::WordIn(FieldAt(thread, first));
      builder.When((place < runs_.places) & ~Has(thread, first - 1, place), [&] {
        const Point point = PointAt(thread, first);
        const Index offset =
            OffsetOf({scatter_.getResult(0),
                      thread.function.NewElementEmitter().PlaceUpdate(scatter_, point).place});
        // The sums, the next rank, and whether that is in the segment.
        Vals state = Widened(llvm::map_to_vector<2>(
            results, [&](Pointer memory) { return indices.Load(memory, offset); }));
        state.append({indices.Emit(first, DType::kI32), builder.Integer(1, DType::kBool)});
        auto goes_on = [](const Vals& now) { return now.back(); };
        state = builder.While(state, goes_on, [&](Vals sums) {
          sums.pop_back();
          const Val rank = sums.pop_back_val();
          Vals terms = NextTerms(thread, levels_, indices.Bind(rank, length_), place);
          const Val next = rank + terms.pop_back_val();
          sums = Combine(sums, terms);
          sums.append({next, Has(thread, indices.Bind(next, length_ + 1), place)});
          return sums;
        });
        for (auto [memory, sum] : llvm::zip(results, state))
          indices.Store(memory, offset, Convert(sum, memory.dtype));
      });
    });
  }

  void ApplyLastUpdates() {
    ForEach(length_, [&](const Thread& thread, const Index& rank) {
      Function& function = thread.function;
      const Val place = SortRecords::WordIn(FieldAt(thread, rank));
      function.builder().When((place < runs_.places) & ~Has(thread, rank + 1, place), [&] {
        const Point point = PointAt(thread, rank);
        PointerElements elements = function.NewElementEmitter();
        elements.Apply(scatter_, point, elements.PlaceUpdate(scatter_, point));
      });
    });
  }

  Kernel& kernel_;
  const ScatterSchedule& schedule_;
  graph::ScatterOp scatter_;
  ScatterRuns runs_;
  Size length_;  // The updates of each column and batch.
  SortRecords records_;
  bool is_sum_;
  llvm::SmallVector<DType, 2> dtypes_;  // In which the results are combined.
  ScratchArrays sorted_;                // The record of each rank.
  llvm::SmallVector<Level, 0> levels_;
};

}  // namespace

void EmitSegments(Kernel& kernel, const ScatterSchedule& schedule) {
  SegmentEmitter(kernel, schedule).Emit();
}

}  // namespace modelc::cuda
