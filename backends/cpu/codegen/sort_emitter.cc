// Emits a sort by the method of its schedule, and implements sort_rows.h for the methods.

#include "backends/cpu/codegen/sort_rows.h"
#include "compiler/codegen/loops.h"

namespace modelc::cpu {
namespace {

// ElementCost counts operations on the lanes of vectors, of which a core does this many in a cycle.
constexpr double kCostOfCycle = 32;

// A network takes all its lanes' time for a single row. That pays for each row of up to this
// length.
constexpr int64_t kLengthForEachRow = 32;

void SortBy(Kernel& kernel, const SortSchedule& schedule, int64_t stack_bytes) {
  SortRows sort(kernel, schedule, stack_bytes);
  switch (schedule.method) {
    case SortSchedule::Method::kNetwork:
      return SortByNetwork(sort, sort.length.fixed());
    case SortSchedule::Method::kSelection:
      return SortBySelection(sort);
    case SortSchedule::Method::kRadix:
      return SortByRadix(sort);
    case SortSchedule::Method::kMerge:
      return SortByMerging(sort);
  }
}

}  // namespace

SortRows::SortRows(Kernel& kernel, const SortSchedule& schedule, int64_t stack_bytes)
    : SortShape(mlir::cast<graph::SortOp>(kernel.root())),
      kernel_(kernel),
      sort_(mlir::cast<graph::SortOp>(kernel.root())),
      schedule_(schedule),
      stack_left_(stack_bytes) {
  // Each work item needs working memory, so there are no more than the threads need.
  if (schedule.parts == 1) {
    const Size for_threads = CeilDiv(rows.size, 2 * kernel.cpu().many_threads);
    rows_per_item_ = MaxSize(MinSize(kMostSortedAtOnce / length, for_threads), 1);
  }
}

Kernel::Cost SortRows::Cost(Size rows_per_item) const {
  return {kCostOfCycle * rows.size.typical() * Cycles(schedule_), rows_per_item * length};
}

Point SortRows::PointAt(const Index& row, const Index& position) const {
  graph::SortOp sort = sort_;
  Point point(graph::RankOf(sort));
  PlaceRun(rows, row, graph::SizesOf(sort), point);
  point[sort.getDim()] = position;
  return point;
}

Vals SortRows::ElementAt(const Index& row, const Index& position) {
  const Point point = PointAt(row, position);
  return kernel_.NewElementEmitter().EvaluateAll(sort_.getKeys(), point, LanesOf(point));
}

Vals SortRows::RecordAt(const Index& row, const Index& position) {
  return records.Make(ElementAt(row, position), indices().Emit(position, DType::kI32));
}

void SortRows::Write(const Index& row, const Index& rank, const Vals& record) {
  indices().Store(kernel_.results()[0], OffsetOf({sort_, PointAt(row, rank)}),
                  records.PositionOf(record));
}

Pointer SortRows::AddressOf(const Index& row, const Index& rank) {
  return indices().Advance(kernel_.results()[0], OffsetOf({sort_, PointAt(row, rank)}));
}

void SortRows::WriteRanks(const Index& row, const RecordArray& sorted, Val begin, Val end) {
  ForRange(begin, Min(end, count),
           [&](Val rank) { Write(row, indices().Bind(rank, count), sorted.Load(rank)); });
}

void SortRows::ForVectors(Val begin, Val end, llvm::function_ref<void(const Index&)> body) {
  const int lanes = schedule_.lanes;
  const Val vectors = (end - begin) / lanes;
  ForRange(begin.Like(0), vectors, [&](Val vector) {
    body(indices().Bind(begin + vector * lanes, length - lanes + 1) + indices().Lane(lanes));
  });
  if (lanes > 1) indices().For(begin + vectors * lanes, end, length, body);
}

SortRows::Memory SortRows::Allocate(llvm::ArrayRef<DType> fields, Size size) {
  constexpr int64_t kCacheLine = 64;
  Memory memory;
  for (const DType field : fields) {
    const Size bytes = RoundUp(size * SizeOf(field), kCacheLine);
    const bool is_on_stack =
        schedule_.parts == 1 && bytes.is_fixed() && bytes.fixed() <= stack_left_;
    const Size stride = is_on_stack ? 0 : bytes / SizeOf(field);
    if (is_on_stack) stack_left_ -= bytes.fixed();
    memory.strides.push_back(stride);
    memory.first.fields.push_back(
        is_on_stack ? builder().Scratch(field, size.fixed())
                    : kernel_.AllocateScratch(field, CeilDiv(rows.size, rows_per_item_) * stride));
  }
  return memory;
}

void SortRows::Run(llvm::function_ref<void()> steps) {
  if (schedule_.parts != 1) return steps();
  const Size items = CeilDiv(rows.size, rows_per_item_);
  kernel_.AddPhases(1, items, Cost(rows_per_item_), [&](Val, Val begin, Val end) {
    // All the rows of a call use the memory of its first item, which then stays in the cache.
    indices().For(begin * rows_per_item_, Min(end * rows_per_item_, rows.size), rows.size,
                  [&](const Index& row) {
                    row_ = Row{row, begin};
                    steps();
                    row_.reset();
                  });
  });
}

void SortRows::AddStep(int64_t rounds, Size parts,
                       llvm::function_ref<void(const Row&, Val part, Val round)> body) {
  if (rounds == 0) return;
  if (row_) {
    const Val zero = builder().Integer(0);
    if (rounds == 1) return body(*row_, zero, zero);
    return ForRange(zero, zero.Like(rounds), [&](Val round) { body(*row_, zero, round); });
  }
  const double elements = (rows.size * length).typical();
  const Kernel::Cost cost(kCostOfCycle * elements * (4 + comparison_cost), length / parts);
  kernel_.AddPhases(rounds, rows.size * parts, cost, [&](Val round, Val begin, Val end) {
    indices().For(begin, end, rows.size * parts, [&](const Index& item) {
      body({item / parts, indices().Emit(item / parts)}, indices().Emit(item % parts), round);
    });
  });
}

void SortRows::ForEachRow(llvm::function_ref<void(const Row&)> body) {
  AddStep(1, 1, [&](const Row& row, Val, Val) { body(row); });
}

void SortRows::ForEachPart(llvm::function_ref<void(const Row&, Val part)> body) {
  AddStep(1, schedule_.parts, [&](const Row& row, Val part, Val) { body(row, part); });
}

void SortRows::ForEachPart(int64_t rounds,
                           llvm::function_ref<void(const Row&, Val part, Val round)> body) {
  AddStep(rounds, schedule_.parts, body);
}

void Emit(Kernel& kernel, const SortSchedule& schedule) {
  SortBy(kernel, schedule, kSortStackBytes);
}

void Emit(Kernel& kernel, const OpenSortSchedule& schedule) {
  const SortShape shape(mlir::cast<graph::SortOp>(kernel.root()));
  auto by = [&](const std::optional<SortSchedule>& method) {
    return [&kernel, &method] { SortBy(kernel, *method, /*stack_bytes=*/0); };
  };
  auto sort_all = [&] {
    if (!schedule.whole) return by(schedule.in_parts)();
    kernel.IfLess(1, schedule.useful_parts, by(schedule.in_parts), by(schedule.whole));
  };
  auto without_network = [&] {
    if (!schedule.selection) return sort_all();
    kernel.IfLess(schedule.most_selected, shape.count, sort_all, by(schedule.selection));
  };
  if (!schedule.network) return without_network();
  const Size longest =
      MinSize(schedule.longest_in_network, kLengthForEachRow * MaxSize(shape.rows.size, 1));
  kernel.IfLess(longest, shape.length, without_network, [&] {
    SortRows sort(kernel, *schedule.network, /*stack_bytes=*/0);
    SortByNetwork(sort, schedule.longest_in_network);
  });
}

}  // namespace modelc::cpu
