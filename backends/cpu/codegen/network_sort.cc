// Sorts short rows side by side, one in each lane, with exchanges that do not depend on the data.

#include "backends/cpu/codegen/sort_rows.h"
#include "compiler/codegen/loops.h"

namespace modelc::cpu {
namespace {

// Keeps the first few records in registers, and passes each element down through them.
void InsertEach(SortRows& sort, const Index& row) {
  const size_t fields = sort.records.fields().size();
  auto record_at = [&](const Vals& all, int64_t rank) {
    return Vals(llvm::ArrayRef(all).slice(rank * fields, fields));
  };
  const int64_t count = sort.count.fixed();
  Vals none;
  for (int64_t rank = 0; rank < count; ++rank)
    none.append(sort.records.Padding(sort.builder(), sort.schedule().lanes));
  const Vals first =
      sort.indices().For(sort.length, none, [&](const Index& position, const Vals& kept) {
        Vals next, passed = sort.RecordAt(row, position);
        for (int64_t rank = 0; rank < count; ++rank) {
          auto [earlier, later] = sort.records.InOrder(record_at(kept, rank), passed);
          next.append(earlier);
          passed = std::move(later);
        }
        return next;
      });
  for (int64_t rank = 0; rank < count; ++rank) sort.Write(row, rank, record_at(first, rank));
}

// Batcher's merge exchange, which suits any length (Knuth, TAOCP 5.2.2, algorithm M). Each round
// exchanges the places that are `distance` apart and whose lower one has a given value in one bit.
void MergeExchange(SortRows& sort, const Index& row, int64_t longest) {
  KernelBuilder& builder = sort.builder();
  IndexEmitter& indices = sort.indices();
  const int lanes = sort.schedule().lanes;
  RecordArray array;
  for (const DType field : sort.records.fields())
    array.fields.push_back(builder.Scratch(field, longest * lanes));
  indices.For(sort.length, [&](const Index& position) {
    array.Store(indices.Emit(position * lanes), sort.RecordAt(row, position));
  });

  auto exchange_all = [&](Val bit, Val own, Val distance) {
    auto has_partner = [&](const Vals& place) { return place[0] + distance < sort.length; };
    builder.While({own}, has_partner, [&](const Vals& place) {
      const Val low = place[0] * lanes, high = (place[0] + distance) * lanes;
      const auto [earlier, later] =
          sort.records.InOrder(array.Load(low, lanes), array.Load(high, lanes));
      array.Store(low, earlier);
      array.Store(high, later);
      return Vals{(((place[0] | bit) + 1) & ~bit) | own};
    });
  };
  const Val zero = builder.Integer(0), levels = Log2Ceil(builder, sort.length),
            padded = 1 << levels;
  ForRange(zero, levels, [&](Val level) {
    const Val bit = padded >> (level + 1);
    ForRange(zero, level + 1, [&](Val round) {
      const Val is_first = Equal(round, 0);
      exchange_all(bit, Select(is_first, 0, bit), Select(is_first, bit, (padded >> round) - bit));
    });
  });

  indices.For(sort.count, [&](const Index& rank) {
    sort.Write(row, rank, array.Load(indices.Emit(rank * lanes), lanes));
  });
}

}  // namespace

void SortByNetwork(SortRows& sort, int64_t longest) {
  IndexEmitter& indices = sort.indices();
  const int lanes = sort.schedule().lanes;
  const Size rows = sort.rows.size;
  auto rows_from = [&](const Index& first) {
    if (rows % lanes == 0) return first + indices.Lane(lanes);
    if (rows.is_open()) return first + indices.PartialLanes(rows - indices.Emit(first), lanes);
    // The last vector may overlap the one before it, and then writes the same results again.
    return indices.BindClamped(indices.Emit(first), rows - lanes + 1) + indices.Lane(lanes);
  };
  sort.kernel().AddPhase(CeilDiv(rows, lanes), sort.Cost(lanes), [&](const Index& item) {
    if (sort.FitsRegisters()) return InsertEach(sort, rows_from(item * lanes));
    MergeExchange(sort, rows_from(item * lanes), longest);
  });
}

}  // namespace modelc::cpu
