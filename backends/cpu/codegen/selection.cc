// Finds the first k elements of rows without sorting the rest.
//
// Vectors of elements are compared with a threshold, which is the last of the best k so far. The
// few that pass it become candidates. When there are about 2k, a quickselect keeps k of them, which
// raises the threshold. If a row has several parts, the same then picks among their candidates.

#include "backends/cpu/codegen/lane_masks.h"
#include "backends/cpu/codegen/sort_rows.h"
#include "compiler/codegen/loops.h"

namespace modelc::cpu {
namespace {

using Row = SortRows::Row;

// Moves the records that precede the one at `pivot` before it, and gives its new place. It has no
// branch that depends on them.
Val Partition(const SortRecords& records, const RecordArray& array, Val begin, Val end, Val pivot) {
  const Vals dividing = array.Load(pivot);
  array.Store(pivot, array.Load(end - 1));
  const Val split = begin.builder->For(begin, end - 1, {begin}, [&](Val place, const Vals& next) {
    const Vals record = array.Load(place);
    array.Store(place, array.Load(next[0]));
    array.Store(next[0], record);
    return Vals{next[0] + Cast(records.Precedes(record, dividing), DType::kI64)};
  })[0];
  array.Store(end - 1, array.Load(split));
  array.Store(split, dividing);
  return split;
}

// Moves the first `count` of `size` records to the front, with the last of them at its end.
void KeepFirst(const SortRecords& records, const RecordArray& array, Val size, Size count) {
  // The pivots follow multiples of the golden ratio, so that no ordinary pattern defeats them.
  constexpr int64_t kGolden = 0x9e37'79b9, kFractionBits = 32;
  auto is_open = [](const Vals& state) { return state[1] - state[0] > 1; };
  size.builder->While({size.Like(0), size, size.Like(0)}, is_open, [&](const Vals& state) {
    const Val begin = state[0], end = state[1];
    const Val fraction = (state[2] + kGolden) & ((int64_t{1} << kFractionBits) - 1);
    const Val split = Partition(records, array, begin, end,
                                begin + ((fraction * (end - begin)) >> kFractionBits));
    return Vals{Select(split < count, split + 1, begin), Select(split < count - 1, end, split),
                fraction};
  });
}

class Selection {
 public:
  explicit Selection(SortRows& sort)
      : sort_(sort),
        builder_(sort.builder()),
        indices_(sort.indices()),
        count_(sort.count),
        capacity_(count_ + MaxSize(count_, kLeastCandidates)),
        room_(capacity_ + sort.schedule().lanes),
        memory_(sort.Allocate(sort.records.fields(), sort.schedule().parts * room_)) {}

  void Emit() {
    sort_.Run([&] {
      sort_.ForEachPart([&](const Row& row, Val part) {
        SelectIn(row, sort_.Boundary(part), sort_.Boundary(part + 1),
                 memory_.Of(row).From(part * room_));
      });
      sort_.ForEachRow([&](const Row& row) { Finish(row); });
    });
  }

 private:
  // Between two quickselects.
  static constexpr int64_t kLeastCandidates = 16;

  // Leaves the first records of these positions at the front of `candidates`.
  void SelectIn(const Row& row, Val begin, Val end, const RecordArray& candidates) {
    indices_.For(begin, begin + count_, sort_.length, [&](const Index& position) {
      candidates.Store(indices_.Emit(position) - begin, sort_.RecordAt(row.number, position));
    });
    // The next position, the number of candidates, and whether any is new.
    const Vals start = {begin + count_, begin.Like(count_), builder_.Integer(1, DType::kBool)};
    auto has_new = [](const Vals& state) { return state[2]; };
    builder_.While(start, has_new, [&](const Vals& state) {
      KeepFirst(sort_.records, candidates, state[1], count_);
      Vals next = Filter(row, state[0], end, candidates);
      next.push_back(next[1] > count_);
      return next;
    });
  }

  // Adds candidates until there are enough. Gives the next position, and their number.
  Vals Filter(const Row& row, Val begin, Val end, const RecordArray& candidates) {
    const int lanes = sort_.schedule().lanes;
    const Size starts = sort_.length - lanes + 1;
    const Vals threshold = candidates.Load(begin.Like(count_ - 1));
    auto has_room = [&](const Vals& state) { return (state[0] < end) & (state[1] < capacity_); };
    return builder_.While({begin, begin.Like(count_)}, has_room, [&](const Vals& state) {
      // The last vector of a row starts early, and that of a part may reach into the next.
      const Val next = state[0], first = Min(next, MaxSize(starts - 1, 0));
      auto passing = [&](const Index& positions) {
        const Vals elements = sort_.ElementAt(row.number, positions);
        return Splat(sort_.records.Overtakes(elements, threshold), lanes);
      };
      auto in_vector = [&] {
        return Vals{MaskOf(passing(indices_.Bind(first, starts) + indices_.Lane(lanes)))};
      };
      auto in_short_row = [&] {
        const Index all = indices_.PartialLanes(builder_.Emit(sort_.length), lanes);
        return Vals{MaskOf(passing(all) & ~indices_.IsRepeat(all))};
      };
      const Val passed = starts.least() > 0
                             ? in_vector()[0]
                             : builder_.If(builder_.Emit(starts) > 0, in_vector, in_short_row)[0];
      const Vals size = ForEachLane(passed, {state[1]}, [&](Val lane, const Vals& so_far) {
        const Val position = first + lane;
        candidates.Store(so_far[0],
                         sort_.RecordAt(row.number, indices_.Bind(position, sort_.length)));
        return Vals{so_far[0] + Cast((position >= next) & (position < end), DType::kI64)};
      });
      return Vals{next + lanes, size[0]};
    });
  }

  void Finish(const Row& row) {
    const RecordArray all = memory_.Of(row);
    const Val zero = builder_.Integer(0), count = zero.Like(count_);
    if (const Size parts = sort_.schedule().parts; parts != 1) {
      ForRange(zero.Like(1), zero.Like(parts), [&](Val part) {
        ForRange(zero, count,
                 [&](Val rank) { all.Store(part * count_ + rank, all.Load(part * room_ + rank)); });
      });
      KeepFirst(sort_.records, all, count * parts, count_);
    }
    sort_.WriteRanks(row.number, MergeSort(sort_.records, all, count, count_, count_), zero, count);
  }

  SortRows& sort_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  Size count_, capacity_;
  Size room_;  // For each part. One vector may add candidates beyond the capacity.
  SortRows::Memory memory_;
};

}  // namespace

void SortBySelection(SortRows& sort) { Selection(sort).Emit(); }

}  // namespace modelc::cpu
