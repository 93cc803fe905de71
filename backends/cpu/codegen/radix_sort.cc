// Sorts rows by their words, one digit at a time from the least significant on.
//
// A pass has two steps. Each part counts its digits. From the counts of all parts, it then knows
// where its records go, and moves them there in order. A record holds only the word that is being
// sorted, and the next word is looked up by its position.

#include "backends/cpu/codegen/sort_rows.h"
#include "compiler/codegen/loops.h"

namespace modelc::cpu {
namespace {

using Row = SortRows::Row;

class RadixSort {
 public:
  explicit RadixSort(SortRows& sort)
      : sort_(sort),
        builder_(sort.builder()),
        indices_(sort.indices()),
        most_digits_(int64_t{1} << sort.schedule().digit_bits),
        counts_(sort.Allocate(DType::kU32, sort.schedule().parts * most_digits_)),
        halves_{sort.Allocate(DType::kU64, sort.length), sort.Allocate(DType::kU64, sort.length)},
        totals_(builder_.Scratch(DType::kU32, most_digits_)),
        offsets_(builder_.Scratch(DType::kU32, most_digits_)) {}

  void Emit() {
    const auto passes = RadixPasses(sort_.records, sort_.schedule().digit_bits);
    sort_.Run([&] {
      for (size_t number = 0; number < passes.size(); ++number) {
        const RadixPass& pass = passes[number];
        const SortRows::Memory &from = halves_[number % 2], &to = halves_[1 - number % 2];
        sort_.ForEachPart([&](const Row& row, Val part) {
          if (pass.starts_word) Fill(row, part, from.Of(row), pass.word, number == 0);
          Count(row, part, from.Of(row), pass);
        });
        sort_.ForEachPart([&](const Row& row, Val part) {
          FindOffsets(row, part, pass);
          const RecordArray next = to.Of(row);
          Move(part, from.Of(row), pass, [&](Val rank, const Vals& record) {
            if (number + 1 < passes.size()) {
              FetchNextLine(next.From(rank).fields[0]);
              return next.Store(rank, record);
            }
            indices_.IfInRange(indices_.Bind(rank, sort_.length), sort_.count, {},
                               [&](const Index& wanted) {
                                 FetchNextLine(sort_.AddressOf(row.number, wanted));
                                 sort_.Write(row.number, wanted, record);
                                 return Vals();
                               });
          });
        });
      }
    });
  }

 private:
  static constexpr int64_t kCountsAtOnce = 16;

  // A pass writes to more places than a processor's own prefetcher can follow.
  void FetchNextLine(Pointer written) {
    constexpr int64_t kCacheLine = 64, kBytesEach = 2 * sizeof(uint64_t);
    const bool is_short = sort_.length.is_open() && sort_.schedule().parts == 1;
    if (is_short || (sort_.length * kBytesEach).most() <= sort_.kernel().cpu().l3_bytes / 4) return;
    builder_.Prefetch(
        builder_.Advance(written, builder_.Integer(kCacheLine / SizeOf(written.dtype))));
  }

  void Fill(const Row& row, Val part, const RecordArray& array, int word, bool is_in_order) {
    auto record_at = [&](const Index& position) {
      const Vals words = sort_.records.WordsOf(sort_.ElementAt(row.number, position));
      return Vals{SortRecords::Pack(words[word], indices_.Emit(position, DType::kI32))};
    };
    const Val begin = sort_.Boundary(part), end = sort_.Boundary(part + 1);
    if (is_in_order) {
      return sort_.ForVectors(begin, end, [&](const Index& position) {
        indices_.Store(array.fields[0], position, record_at(position)[0]);
      });
    }
    ForRange(begin, end, [&](Val rank) {
      const Val position = sort_.records.PositionOf(array.Load(rank));
      array.Store(rank, record_at(indices_.Bind(position, sort_.length)));
    });
  }

  // Adds one to the counter of a record's digit, and gives what it held.
  Val Take(Pointer counters, const Vals& record, const RadixPass& pass) {
    const Val digit = Cast(pass.DigitOf(SortRecords::WordIn(record[0])), DType::kI64);
    const Pointer counter = builder_.Advance(counters, digit);
    const Val before = builder_.Load(counter);
    builder_.Store(counter, before + 1);
    return Cast(before, DType::kI64);
  }

  Pointer CountsOf(const Row& row, Val part) {
    return builder_.Advance(counts_.Of(row).fields[0], part * most_digits_);
  }

  void Count(const Row& row, Val part, const RecordArray& array, const RadixPass& pass) {
    const Pointer counts = CountsOf(row, part);
    indices_.ForVectors(pass.digits(), kCountsAtOnce, [&](const Index& digits) {
      indices_.Store(counts, digits, builder_.Zero(DType::kU32));
    });
    ForRange(sort_.Boundary(part), sort_.Boundary(part + 1),
             [&](Val rank) { Take(counts, array.Load(rank), pass); });
  }

  // A part's records follow all those of smaller digits, and those of earlier parts.
  void FindOffsets(const Row& row, Val part, const RadixPass& pass) {
    indices_.ForVectors(pass.digits(), kCountsAtOnce, [&](const Index& digits) {
      const Vals zeros(2, builder_.Zero(DType::kU32, digits.lanes()));
      const Vals sums =
          indices_.For(sort_.schedule().parts, zeros, [&](const Index& each, const Vals& so_far) {
            const Val other = indices_.Emit(each);
            const Val total = so_far[0] + indices_.Load(CountsOf(row, other), digits);
            return Vals{total, Select(other < part, total, so_far[1])};
          });
      indices_.Store(totals_, digits, sums[0]);
      indices_.Store(offsets_, digits, sums[1]);
    });
    indices_.For(pass.digits(), {builder_.Zero(DType::kU32)},
                 [&](const Index& digit, const Vals& smaller) {
                   indices_.Store(offsets_, digit, indices_.Load(offsets_, digit) + smaller[0]);
                   return Vals{smaller[0] + indices_.Load(totals_, digit)};
                 });
  }

  void Move(Val part, const RecordArray& array, const RadixPass& pass,
            llvm::function_ref<void(Val rank, const Vals& record)> put) {
    ForRange(sort_.Boundary(part), sort_.Boundary(part + 1), [&](Val rank) {
      const Vals record = array.Load(rank);
      put(Take(offsets_, record, pass), record);
    });
  }

  SortRows& sort_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  int64_t most_digits_;
  SortRows::Memory counts_, halves_[2];
  Pointer totals_, offsets_;  // For each digit.
};

}  // namespace

void SortByRadix(SortRows& sort) { RadixSort(sort).Emit(); }

}  // namespace modelc::cpu
