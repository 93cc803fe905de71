// Sorts rows by merging, for any comparator.
//
// Each part is sorted by itself. Then each round merges pairs of runs, and every part computes an
// equal share of one merge. The result is a permutation even if the comparator contradicts itself.

#include "backends/cpu/codegen/sort_rows.h"
#include "compiler/codegen/loops.h"

namespace modelc::cpu {
namespace {

using Row = SortRows::Row;

// Two sorted ranges of an array.
struct Runs {
  Val left, left_end, right, right_end;
};

void Merge(const SortRecords& records, const RecordArray& from, const Runs& runs,
           const RecordArray& to) {
  KernelBuilder& builder = *runs.left.builder;
  auto written = [&](Val left, Val right) { return left + right - (runs.left + runs.right); };
  auto both_remain = [&](const Vals& next) {
    return (next[0] < runs.left_end) & (next[1] < runs.right_end);
  };
  const Vals rest = builder.While({runs.left, runs.right}, both_remain, [&](const Vals& next) {
    const Vals left = from.Load(next[0]), right = from.Load(next[1]);
    const Val takes_left = records.Precedes(left, right), step = Cast(takes_left, DType::kI64);
    to.Store(written(next[0], next[1]), SelectEach(takes_left, left, right));
    return Vals{next[0] + step, next[1] + (1 - step)};
  });
  const Val has_left = rest[0] < runs.left_end, begin = Select(has_left, rest[0], rest[1]);
  const RecordArray tail = to.From(written(rest[0], rest[1]) - begin);
  ForRange(begin, Select(has_left, runs.left_end, runs.right_end),
           [&](Val place) { tail.Store(place, from.Load(place)); });
}

// What the first or the second half of a merge takes from the runs.
Runs HalfOf(const SortRecords& records, const RecordArray& array, const Runs& runs, Val is_second) {
  const Val size = (runs.left_end - runs.left + runs.right_end - runs.right) >> 1;
  auto right_for = [&](Val left) { return runs.right + size - (left - runs.left); };
  const Vals bounds = {Max(runs.left, runs.left + size - (runs.right_end - runs.right)),
                       Min(runs.left_end, runs.left + size)};
  auto is_open = [](const Vals& range) { return range[0] < range[1]; };
  const Val left = size.builder->While(bounds, is_open, [&](const Vals& range) {
    const Val middle = (range[0] + range[1]) >> 1;
    const Val is_in = records.Precedes(array.Load(middle), array.Load(right_for(middle) - 1));
    return Vals{Select(is_in, middle + 1, range[0]), Select(is_in, range[1], middle)};
  })[0];
  const Val right = right_for(left);
  return {Select(is_second, left, runs.left), Select(is_second, runs.left_end, left),
          Select(is_second, right, runs.right), Select(is_second, runs.right_end, right)};
}

// Merges a part's share of two runs that each have 2^round parts. Halving the merge again and again
// gives shares that neither overlap nor leave gaps, whatever the comparator answers.
void MergeShare(SortRows& sort, const RecordArray& from, const RecordArray& to, Val part,
                Val round) {
  const Val first = (part >> (round + 1)) << (round + 1), width = 1 << round;
  const Val begin = sort.Boundary(first), middle = sort.Boundary(first + width);
  const Vals share = sort.builder().For(
      round.Like(0), round + 1, {begin, middle, middle, sort.Boundary(first + 2 * width)},
      [&](Val depth, const Vals& runs) {
        const Runs half = HalfOf(sort.records, from, {runs[0], runs[1], runs[2], runs[3]},
                                 NotEqual(part & (width >> depth), 0));
        return Vals{half.left, half.left_end, half.right, half.right_end};
      });
  Merge(sort.records, from, {share[0], share[1], share[2], share[3]},
        to.From(share[0] + share[2] - middle));
}

}  // namespace

RecordArray MergeSort(const SortRecords& records, const RecordArray& array, Val size, Size most,
                      Size spare) {
  const Val zero = size.Like(0), levels = Log2Ceil(*size.builder, most);
  auto before = [&](Val level) { return array.From((level & 1) * spare); };
  ForRange(zero, levels, [&](Val level) {
    const Val width = 1 << level;
    const RecordArray from = before(level), to = before(level + 1);
    ForRange(zero, (size + 2 * width - 1) >> (level + 1), [&](Val pair) {
      const Val begin = pair * 2 * width, middle = Min(begin + width, size);
      Merge(records, from, {begin, middle, middle, Min(middle + width, size)}, to.From(begin));
    });
  });
  return before(levels);
}

void SortByMerging(SortRows& sort) {
  const Size length = sort.length, longest = CeilDiv(length, sort.schedule().parts);
  const Val levels = Log2Ceil(sort.builder(), longest);
  const int64_t rounds = llvm::Log2_64(sort.schedule().parts.fixed());
  const SortRows::Memory memory = sort.Allocate(sort.records.fields(), 2 * length);
  // Each level and each round moves the records to the other half of the memory.
  auto before = [&](const Row& row, Val round) {
    return memory.Of(row).From(((round + levels) & 1) * length);
  };
  sort.Run([&] {
    sort.ForEachPart([&](const Row& row, Val part) {
      const Val begin = sort.Boundary(part), end = sort.Boundary(part + 1);
      const RecordArray array = memory.Of(row);
      sort.ForVectors(begin, end, [&](const Index& position) {
        array.Store(sort.indices().Emit(position.ConsecutiveFrom().value_or(position)),
                    sort.RecordAt(row.number, position));
      });
      MergeSort(sort.records, array.From(begin), end - begin, longest, length);
    });
    sort.ForEachPart(rounds, [&](const Row& row, Val part, Val round) {
      MergeShare(sort, before(row, round), before(row, round + 1), part, round);
    });
    sort.ForEachPart([&](const Row& row, Val part) {
      sort.WriteRanks(row.number, before(row, part.Like(rounds)), sort.Boundary(part),
                      sort.Boundary(part + 1));
    });
  });
}

}  // namespace modelc::cpu
