// Sorts rows by their words, one digit at a time from the least significant on.
//
// A row is cut into tiles, with a block for each. A pass first counts each tile's digits, and scans
// the counts along the row. Then each block ranks its tile, orders it in shared memory, and so
// writes the elements of each digit to neighbouring addresses. With few tiles, each block adds up
// the counts for itself, and a single tile needs none.

#include "backends/cuda/codegen/atomics.h"
#include "backends/cuda/codegen/line_scan.h"
#include "backends/cuda/codegen/ordering_schedules.h"
#include "backends/cuda/codegen/row_sort.h"
#include "backends/cuda/codegen/scratch.h"

namespace modelc::cuda {
namespace {

Vals AddEach(Vals sums, const Vals& terms) {
  for (auto [sum, term] : llvm::zip(sums, terms)) sum = sum + term;
  return sums;
}

Val CountBits(Val bits) { return bits.builder->Intrinsic("llvm.ctpop", bits.value, DType::kI32); }

// The lanes of the warp that have the same digit.
Val PeersOf(Val digit, int bits) {
  const Val all = digit.Like(-1);
  Val peers = all;
  for (int bit = 0; bit < bits; ++bit) {
    const Val is_set = NotEqual(digit & (1 << bit), 0);
    const Val votes = digit.builder->Intrinsic("llvm.nvvm.vote.ballot.sync",
                                               {all.value, is_set.value}, DType::kU32);
    peers = peers & Select(is_set, votes, ~votes);
  }
  return peers;
}

class RadixSort {
 public:
  RadixSort(Kernel& kernel, const RowSort& sort, const SortSchedule& schedule)
      : kernel_(kernel),
        sort_(sort),
        schedule_(schedule),
        passes_(RadixPasses(sort.records, schedule.digit_bits)),
        tiles_(CeilDiv(sort.length, schedule.tile)),
        few_tiles_(tiles_.is_fixed() ? kFewTiles : 1),
        rounds_(schedule.tile / schedule.threads) {
    const Size elements = sort.rows * sort.length;
    for (size_t side = 0; side < 2 && side + 1 < passes_.size(); ++side) {
      words_[side] = ScratchArrays(kernel, DType::kU32, elements);
      if (!IsBorrowed(side)) positions_[side] = ScratchArrays(kernel, DType::kI32, elements);
    }
    if (tiles_.most() > 1)
      counts_ = ScratchArrays(kernel, DType::kI32, sort.rows * tiles_ * (1 << schedule.digit_bits));
  }

  void Emit() {
    for (number_ = 0; number_ < passes_.size(); ++number_) {
      kernel_.OnlyIf(OneIfLess(1, tiles_), [&] { Count(); });
      kernel_.OnlyIf(OneIfLess(few_tiles_, tiles_), [&] { ScanCounts(); });
      Move();
    }
  }

 private:
  struct Element {
    Val word, position;
  };

  const RadixPass& pass() const { return passes_[number_]; }
  // Passes write to two sides in turn. The last pass reads side 0, so side 1 can be the result.
  size_t SideWrittenBy(size_t number) const { return (passes_.size() - number) % 2; }
  bool IsBorrowed(size_t side) const { return side == 1 && sort_.may_borrow_result; }

  Index OffsetOfCount(const Index& row, const Index& tile, const Index& digit) const {
    return (row * tiles_ + tile) * pass().digits() + digit;
  }
  Index DigitOf(Function& function, Val word) const {
    return function.indices().Bind(pass().DigitOf(word), pass().digits());
  }

  // Each warp has a range of the tile, and takes 32 neighbours in each round. Beyond the row's end,
  // elements have the largest word, so that they stay last.
  llvm::SmallVector<Element> LoadTile(Function& function) const {
    IndexEmitter& indices = function.indices();
    const Index row = function.block() / tiles_, thread = function.thread();
    const size_t side = 1 - SideWrittenBy(number_);
    llvm::SmallVector<Element> elements;
    for (int64_t round = 0; round < rounds_; ++round) {
      const Index rank = function.block() % tiles_ * schedule_.tile +
                         (thread / kWarpSize * rounds_ + round) * kWarpSize + thread % kWarpSize;
      const Index inside = function.Limited(rank, sort_.length);
      const Index offset = row * sort_.length + inside;
      const Val position = number_ == 0       ? indices.Emit(inside, DType::kI32)
                           : IsBorrowed(side) ? indices.Load(function.memory().results[0], offset)
                                              : positions_[side].Load(function, offset)[0];
      auto look_up = [&] {
        const Index at = number_ == 0 ? inside : indices.Bind(position, sort_.length);
        return sort_.records.WordsOf(sort_.element(function, row, at))[pass().word];
      };
      const Val word = pass().starts_word ? look_up() : words_[side].Load(function, offset)[0];
      elements.push_back({Select(function.IsBelow(rank, sort_.length), word, -1), position});
    }
    return elements;
  }

  void Store(Function& function, const Index& rank, const Element& element) const {
    const Index row = function.block() / tiles_, offset = row * sort_.length + rank;
    if (number_ + 1 == passes_.size()) {
      return function.IfBelow(rank, sort_.count, [&](const Index& wanted) {
        sort_.write(function, row, wanted, SortRecords::Pack(element.word, element.position));
      });
    }
    const size_t side = SideWrittenBy(number_);
    if (!pass().ends_word) words_[side].Store(function, offset, {element.word});
    if (!IsBorrowed(side)) return positions_[side].Store(function, offset, {element.position});
    function.indices().Store(function.memory().results[0], offset, element.position);
  }

  // It ends with a barrier.
  static Pointer SharedZeros(Function& function, int64_t count) {
    const Pointer zeros = function.AllocateShared(DType::kI32, count);
    for (int64_t first = 0; first < count; first += function.threads()) {
      function.IfBelow(function.thread() + first, count, [&](const Index& place) {
        function.indices().Store(zeros, place, function.builder().Zero(DType::kI32));
      });
    }
    function.builder().Barrier();
    return zeros;
  }

  void Count() {
    Function& function = kernel_.AddFunction(sort_.rows * tiles_, schedule_.threads);
    IndexEmitter& indices = function.indices();
    const llvm::SmallVector<Element> elements = LoadTile(function);
    const Pointer counts = SharedZeros(function, pass().digits());
    for (const Element& element : elements) {
      UpdateAtomically(graph::Opcode::kAdd,
                       indices.Advance(counts, DigitOf(function, element.word)),
                       function.builder().Integer(1, DType::kI32));
    }
    function.builder().Barrier();
    function.IfBelow(function.thread(), pass().digits(), [&](const Index& digit) {
      counts_.Store(function, OffsetOfCount(0, function.block(), digit),
                    {indices.Load(counts, digit)});
    });
  }

  void ScanCounts() {
    const int64_t digits = pass().digits();
    Lines lines{.count = sort_.rows * digits,
                .length = tiles_,
                .dtypes = {DType::kI32},
                .combine = AddEach,
                .is_commutative = true};
    lines.identity = [](Function& function, PointerElements&) {
      return Vals{function.builder().Zero(DType::kI32)};
    };
    lines.read = [&](Function& function, PointerElements&, const Index& line, const Index& tile) {
      return counts_.Load(function, OffsetOfCount(line / digits, tile, line % digits));
    };
    lines.write = [&](Function& function, const Index& line, const Index& tile, const Vals& sums) {
      counts_.Store(function, OffsetOfCount(line / digits, tile, line % digits), sums);
    };
    ScanTotals(kernel_, lines);
  }

  // How often the digit occurs in the whole row, and in the tiles before the block's.
  Vals CountsInRow(Function& function, const Index& digit, Val in_tile) const {
    const Index tile = function.block() % tiles_;
    auto count_in = [&](const Index& other) {
      return counts_.Load(function, OffsetOfCount(function.block() / tiles_, other, digit))[0];
    };
    const Vals alone = {in_tile, in_tile.Like(0)};
    auto scanned = [&] { return Vals{count_in(tiles_ - 1), count_in(tile) - in_tile}; };
    if (tiles_.most() <= 1) return alone;
    if (tiles_.is_open()) return function.builder().If(function.IsBelow(1, tiles_), scanned, alone);
    if (tiles_.fixed() > few_tiles_) return scanned();
    Val total = in_tile.Like(0), before = total;
    for (int64_t other = 0; other < tiles_.fixed(); ++other) {
      before = Select(Equal(function.indices().EmitNarrow(tile), other), total, before);
      total = total + count_in(other);
    }
    return {total, before};
  }

  // Counts a warp's digits, and gives how many of its earlier elements have each one's digit.
  Vals RankInWarp(Function& function, llvm::ArrayRef<Element> elements, Pointer counters) const {
    Builder& builder = function.builder();
    IndexEmitter& indices = function.indices();
    const Val lower_lanes = (1 << indices.Emit(function.thread() % kWarpSize, DType::kU32)) - 1;
    return llvm::map_to_vector<2>(elements, [&](const Element& element) {
      const Val peers = PeersOf(pass().DigitOf(element.word), pass().bits);
      const Pointer counter = indices.Advance(counters, DigitOf(function, element.word));
      const Val seen = builder.Load(counter), earlier = CountBits(peers & lower_lanes);
      builder.WarpBarrier();
      builder.When(Equal(earlier, 0), [&] { builder.Store(counter, seen + CountBits(peers)); });
      builder.WarpBarrier();
      return seen + earlier;
    });
  }

  // Replaces the count of each warp and digit with where its elements start in the ordered tile.
  // Gives what must be added to a place in that tile to get a rank in the row, for each digit.
  Pointer FindStarts(Function& function, Pointer counters) const {
    IndexEmitter& indices = function.indices();
    const int64_t digits = pass().digits(), warps = schedule_.threads / kWarpSize;
    const Pointer shifts = function.AllocateShared(DType::kI32, digits);
    const Vals zeros(3, function.builder().Zero(DType::kI32));
    const Vals counts =
        indices.IfInRange(function.thread(), digits, zeros, [&](const Index& digit) {
          Val in_tile = zeros[0];
          for (int64_t warp = 0; warp < warps; ++warp)
            in_tile = in_tile + indices.Load(counters, digit + warp * digits);
          const Vals in_row = CountsInRow(function, digit, in_tile);
          return Vals{in_tile, in_row[0], in_row[1]};
        });
    Vals none = {zeros[0], zeros[0]};
    const Vals smaller = ScanBlock(function, AddEach, Vals{counts[0], counts[1]}, none)[0];
    function.IfBelow(function.thread(), digits, [&](const Index& digit) {
      indices.Store(shifts, digit, smaller[1] + counts[2] - smaller[0]);
      Val start = smaller[0];
      for (int64_t warp = 0; warp < warps; ++warp) {
        const Val count = indices.Load(counters, digit + warp * digits);
        indices.Store(counters, digit + warp * digits, start);
        start = start + count;
      }
    });
    return shifts;
  }

  void Move() {
    Function& function = kernel_.AddFunction(sort_.rows * tiles_, schedule_.threads);
    Builder& builder = function.builder();
    IndexEmitter& indices = function.indices();
    const int64_t digits = pass().digits(), tile = schedule_.tile;
    const llvm::SmallVector<Element> elements = LoadTile(function);
    const Pointer counters = SharedZeros(function, schedule_.threads / kWarpSize * digits);
    const Pointer own = indices.Advance(counters, function.thread() / kWarpSize * digits);
    const Vals ranks = RankInWarp(function, elements, own);
    builder.Barrier();
    const Pointer shifts = FindStarts(function, counters);
    builder.Barrier();

    const Pointer ordered = function.AllocateShared(DType::kU64, tile);
    for (auto [element, rank] : llvm::zip(elements, ranks)) {
      const Val place = indices.Load(own, DigitOf(function, element.word)) + rank;
      builder.Store(builder.Advance(ordered, place),
                    SortRecords::Pack(element.word, element.position));
    }
    builder.Barrier();
    for (int64_t round = 0; round < rounds_; ++round) {
      const Index place = function.thread() + round * schedule_.threads;
      function.IfBelow(function.block() % tiles_ * tile + place, sort_.length, [&](const Index&) {
        const Val field = indices.Load(ordered, place), word = SortRecords::WordIn(field);
        const Val rank =
            indices.Load(shifts, DigitOf(function, word)) + indices.Emit(place, DType::kI32);
        Store(function, indices.Bind(rank, sort_.length),
              {word, sort_.records.PositionOf({field})});
      });
    }
  }

  Kernel& kernel_;
  const RowSort& sort_;
  const SortSchedule& schedule_;
  llvm::SmallVector<RadixPass> passes_;
  Size tiles_;         // Of each row.
  int64_t few_tiles_;  // Up to this many, their counts are not scanned.
  int64_t rounds_;     // The elements that each thread has of a tile.
  ScratchArrays words_[2], positions_[2], counts_;
  size_t number_ = 0;  // Of the pass that is being emitted.
};

}  // namespace

void SortByRadix(Kernel& kernel, const RowSort& sort, const SortSchedule& schedule) {
  RadixSort(kernel, sort, schedule).Emit();
}

}  // namespace modelc::cuda
