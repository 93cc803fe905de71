// Sorts rows with a bitonic network, for any comparator. Rows are padded to a power of two.
//
// Stage s makes sorted *runs* of 2^s records, which rise and fall in turn. Its steps exchange the
// records whose places differ in one bit, from bit s - 1 down. A thread takes eight records through
// three steps at a time. A block has a tile in shared memory, which holds several short rows.
//
// To find only the first k, a tile is sorted into runs of k. The better of each two records at the
// same place in neighbouring runs then make one run, until one is left. The next function does the
// same with the survivors of all tiles. To sort a long row whole, the steps that reach beyond a
// tile go through global memory. A row of open length would need an open number of launches for
// that, so unless it surely fits a tile, one block takes it through all the steps in global memory.

#include "backends/cuda/codegen/ordering_schedules.h"
#include "backends/cuda/codegen/row_sort.h"
#include "backends/cuda/codegen/scratch.h"
#include "compiler/codegen/loops.h"

namespace modelc::cuda {
namespace {

constexpr int kStepsAtOnce = 3;
static_assert(1 << kStepsAtOnce == kRecordsPerThread);

using Reader = std::function<Vals(Function&, const Index& row, const Index& position)>;
using Writer =
    std::function<void(Function&, const Index& row, const Index& position, const Vals& record)>;

int Log2(int64_t power) { return static_cast<int>(llvm::Log2_64(power)); }
int64_t Padded(int64_t length) { return llvm::bit_ceil<uint64_t>(length); }

// Some steps of one stage, on records at places of `place_bits` bits. Its Vals are u32.
struct Steps {
  // The places of a thread's records.
  Vals PlacesOf(Val thread) const {
    const Val below = thread & ((1 << Lowest()) - 1);
    Vals places;
    for (int own = 0; own < kRecordsPerThread; ++own)
      places.push_back(((thread - below) << kStepsAtOnce) | (own << Lowest()) | below);
    return places;
  }

  // `own` has all the fields of one record after another.
  Vals Take(const SortRecords& records, const Vals& places, Vals own) const {
    const size_t fields = records.fields().size();
    for (int step = kStepsAtOnce - 1; step >= 0; --step) {
      auto exchange = [&] {
        Vals next = own;
        for (int low = 0; low < kRecordsPerThread; ++low) {
          const int high = low | (1 << step);
          if (high == low) continue;
          const Vals a(llvm::ArrayRef(own).slice(low * fields, fields));
          const Vals b(llvm::ArrayRef(own).slice(high * fields, fields));
          const Val stay = records.Precedes(a, b) ^ NotEqual((first + places[low]) & falling, 0);
          llvm::copy(SelectEach(stay, a, b), next.begin() + low * fields);
          llvm::copy(SelectEach(stay, b, a), next.begin() + high * fields);
        }
        return next;
      };
      const Val bit = Lowest() + step;
      own = bit.builder->If((bit >= low_bit) & (bit < end_bit), exchange, own);
    }
    return own;
  }

  // The lowest of the three bits in which a thread's places differ.
  Val Lowest() const { return Min(low_bit, place_bits - kStepsAtOnce); }

  Val place_bits;
  Val low_bit, end_bit;  // The steps are those of at most three bits from the one up to the other.
  Val first;             // The position in its row of place 0.
  Val falling;           // The bit that the positions of falling runs have, or 0.
};

// Visits the steps of the lowest `bits`, from the highest down, in groups that a thread takes at
// once.
void ForGroupsOfSteps(Val bits, llvm::function_ref<void(Val low_bit, Val end_bit)> visit) {
  const Val groups = (bits + (kStepsAtOnce - 1)) / kStepsAtOnce;
  ForRange(groups.Like(0), groups, [&](Val group) {
    const Val low = (groups - 1 - group) * kStepsAtOnce;
    visit(low, Min(low + kStepsAtOnce, bits));
  });
}

// A block's records in shared memory.
class Tile {
 public:
  Tile(Function& function, const SortRecords& records, int64_t size)
      : function_(function),
        builder_(function.builder()),
        records_(records),
        size_(size),
        thread_(function.indices().Emit(function.thread(), DType::kU32)) {
    for (const DType field : records.fields())
      array_.fields.push_back(function.AllocateShared(field, size));
  }

  Vals Load(Val place) const { return array_.Load(Swizzled(place)); }
  void Store(Val place, const Vals& record) const { array_.Store(Swizzled(place), record); }

  // The steps of a stage's lowest `bits`, on the first `used` places.
  void Merge(Val used, Val bits, Val first, Val falling) const {
    ForGroupsOfSteps(bits, [&](Val low_bit, Val end_bit) {
      const Steps steps{bits.Like(Log2(size_)), low_bit, end_bit, first, falling};
      const Vals places = steps.PlacesOf(thread_);
      builder_.When(places[0] < used, [&] {
        Vals own;
        for (const Val place : places) own.append(Load(place));
        own = steps.Take(records_, places, own);
        const size_t fields = records_.fields().size();
        for (auto [number, place] : llvm::enumerate(places))
          Store(place, Vals(llvm::ArrayRef(own).slice(number * fields, fields)));
      });
      builder_.Barrier();
    });
  }

  // Makes one run of the better half of each two, in the first `left` places.
  void Halve(Val left, int64_t run) const {
    llvm::SmallVector<Vals> kept;
    for (int64_t first = 0; first < size_ / 2; first += function_.threads()) {
      const Val place = thread_ + first;
      auto better = [&] {
        const Val from = place * 2 - (place & (run - 1));
        return records_.InOrder(Load(from), Load(from + run)).first;
      };
      kept.push_back(builder_.If(place < left, better, records_.Padding(builder_)));
    }
    builder_.Barrier();
    for (size_t round = 0; round < kept.size(); ++round) {
      const Val place = thread_ + round * function_.threads();
      builder_.When(place < left, [&] { Store(place, kept[round]); });
    }
    builder_.Barrier();
  }

 private:
  // Whichever three bits a thread's places differ in, 16 neighbours then use different banks.
  static Val Swizzled(Val place) { return place ^ ((place >> kStepsAtOnce) & 15); }

  Function& function_;
  Builder& builder_;
  const SortRecords& records_;
  int64_t size_;
  Val thread_;
  RecordArray array_;
};

// One function that works on tiles. Each row has `pieces` of `span` places, and a tile has as many
// pieces as fit. Their first `written` records each make the rows that `write` gets.
struct TilePass {
  Size length;  // Of the rows that `read` has. The rest is padding.
  int64_t pieces, span, written;
  // The length of the sorted run that the pieces are to become part of, if it is more than a piece.
  int64_t whole = 0;
  // If so, the pieces need only the last steps of the stage that makes runs of this length.
  int64_t merged = 0;
  Reader read;
  Writer write;
};

class NetworkSort {
 public:
  NetworkSort(Kernel& kernel, const RowSort& sort, int64_t tile)
      : kernel_(kernel), sort_(sort), tile_(tile) {}

  void Emit() {
    const int64_t longest = sort_.length.most(), count = std::min(sort_.count.most(), longest);
    if (longest > tile_ && sort_.length.is_open()) return SortByOneBlockEach();
    if (longest > tile_ && Padded(count) > tile_ / 2) return SortLongRows();
    Reader read = Elements();
    for (Size length = sort_.length;;) {
      const int64_t span = std::min(Padded(length.most()), tile_),
                    pieces = llvm::divideCeil(length.most(), span);
      TilePass pass{length, pieces, span, count, 0, 0, read, Ranks()};
      if (pieces == 1) return EmitTiles(pass);
      length = pieces * count;
      std::tie(read, pass.write) = InScratch(length);
      EmitTiles(pass);
    }
  }

 private:
  Reader Elements() const {
    return [this](Function& function, const Index& row, const Index& position) {
      return sort_.records.Make(sort_.element(function, row, position),
                                function.indices().Emit(position, DType::kI32));
    };
  }

  Writer Ranks() const {
    return [this](Function& function, const Index& row, const Index& rank, const Vals& record) {
      function.IfBelow(rank, sort_.count, [&](const Index& wanted) {
        sort_.write(function, row, wanted, record.back());
      });
    };
  }

  std::pair<Reader, Writer> InScratch(Size length) {
    const ScratchArrays arrays(kernel_, sort_.records.fields(), sort_.rows * length);
    return {[=](Function& function, const Index& row, const Index& position) {
              return arrays.Load(function, row * length + position);
            },
            [=](Function& function, const Index& row, const Index& position, const Vals& record) {
              arrays.Store(function, row * length + position, record);
            }};
  }

  void SortLongRows() {
    const int64_t padded = Padded(sort_.length.fixed()), pieces = padded / tile_;
    const auto [read, write] = InScratch(padded);
    EmitTiles({sort_.length, pieces, tile_, tile_, padded, 0, Elements(), write});
    for (int64_t run = 2 * tile_; run <= padded; run *= 2) {
      for (int end = Log2(run); end > Log2(tile_); end -= kStepsAtOnce)
        EmitWideSteps(padded, run, std::max(end - kStepsAtOnce, Log2(tile_)), end, read, write);
      EmitTiles({padded, pieces, tile_, tile_, padded, run, read, run == padded ? Ranks() : write});
    }
  }

  void EmitWideSteps(int64_t padded, int64_t run, int low_bit, int end_bit, const Reader& read,
                     const Writer& write) {
    const int64_t each = padded / kRecordsPerThread;
    const Size threads = sort_.rows * each;
    Function& function = kernel_.AddFunction(CeilDiv(threads, kBlockThreads));
    const Val zero = function.builder().Zero(DType::kU32);
    const Steps steps{zero.Like(Log2(padded)), zero.Like(low_bit), zero.Like(end_bit), zero,
                      zero.Like(run % padded)};
    function.IfBelow(
        function.block() * kBlockThreads + function.thread(), threads, [&](const Index& thread) {
          TakeInMemory(function, steps, function.indices().Emit(thread % each, DType::kU32),
                       thread / each, padded, read, write);
        });
  }

  // Takes one thread's records of a row through the steps. The row has `room` places in memory.
  void TakeInMemory(Function& function, const Steps& steps, Val thread, const Index& row, Size room,
                    const Reader& read, const Writer& write) const {
    IndexEmitter& indices = function.indices();
    const Vals places = steps.PlacesOf(thread);
    Vals own;
    for (const Val place : places) own.append(read(function, row, indices.Bind(place, room)));
    own = steps.Take(sort_.records, places, own);
    const size_t fields = sort_.records.fields().size();
    for (auto [number, place] : llvm::enumerate(places)) {
      write(function, row, indices.Bind(place, room),
            Vals(llvm::ArrayRef(own).slice(number * fields, fields)));
    }
  }

  void SortByOneBlockEach() {
    const Size room = MaxSize(2 * sort_.length, kRecordsPerThread);
    const auto [read, write] = InScratch(room);
    Function& function = kernel_.AddFunction(sort_.rows);
    Builder& builder = function.builder();
    const Index& row = function.block();
    const Val length = builder.Emit(sort_.length, DType::kU32), zero = length.Like(0);
    const Val bits = Max(Cast(Log2Ceil(builder, sort_.length), DType::kU32), kStepsAtOnce);
    const Val padded = 1 << bits, thread = function.indices().Emit(function.thread(), DType::kU32);
    auto share = [&](Val count, llvm::function_ref<void(Val)> body) {
      ForRange(zero, (count + (kBlockThreads - 1) - thread) / kBlockThreads,
               [&](Val round) { body(round * kBlockThreads + thread); });
      builder.Barrier();
    };

    share(padded, [&](Val number) {
      const Index place = function.indices().Bind(number, room);
      const Vals record = Elements()(function, row, function.Limited(place, sort_.length));
      write(function, row, place,
            SelectEach(number < length, record, sort_.records.Padding(builder)));
    });
    ForRange(zero + 1, bits + 1, [&](Val stage) {
      ForGroupsOfSteps(stage, [&](Val low_bit, Val end_bit) {
        const Steps steps{bits, low_bit, end_bit, zero, (1 << stage) & (padded - 1)};
        share(padded / kRecordsPerThread,
              [&](Val own) { TakeInMemory(function, steps, own, row, room, read, write); });
      });
    });
    function.ForShare(sort_.count, [&](const Index& rank) {
      sort_.write(function, row, rank, read(function, row, rank).back());
    });
  }

  void EmitTiles(const TilePass& pass) {
    const Size pieces = sort_.rows * pass.pieces;
    const int64_t run = Padded(pass.written);
    const int64_t size =
        Padded(std::clamp<int64_t>((pieces * pass.span).most(), kRecordsPerThread, tile_));
    const int64_t each = size / pass.span;
    Function& function = kernel_.AddFunction(CeilDiv(pieces, each), ThreadsForTile(size));
    IndexEmitter& indices = function.indices();
    const Tile tile(function, sort_.records, size);
    auto for_places = [&](int64_t count, llvm::function_ref<void(const Index&)> body) {
      for (int64_t first = 0; first < count; first += function.threads())
        function.IfBelow(function.thread() + first, count, body);
    };

    for_places(size, [&](const Index& place) {
      const Index piece = function.block() * each + place / pass.span;
      const Index own = function.Limited(piece, pieces);
      const Index position = own % pass.pieces * pass.span + place % pass.span;
      const Vals record =
          pass.read(function, own / pass.pieces, function.Limited(position, pass.length));
      tile.Store(indices.Emit(place, DType::kU32),
                 SelectEach(function.IsBelow(position, pass.length), record,
                            sort_.records.Padding(function.builder())));
    });
    function.builder().Barrier();
    SortTile(function, tile, size, pass);
    for_places(each * run, [&](const Index& place) {
      function.IfBelow(function.block() * each + place / run, pieces, [&](const Index& piece) {
        function.IfBelow(place % run, pass.written, [&](const Index& rank) {
          pass.write(function, piece / pass.pieces, piece % pass.pieces * pass.written + rank,
                     tile.Load(indices.Emit(place, DType::kU32)));
        });
      });
    });
  }

  static void SortTile(Function& function, const Tile& tile, int64_t size, const TilePass& pass) {
    const Val zero = function.builder().Zero(DType::kU32);
    const Val first =
        pass.whole == 0
            ? zero
            : function.indices().Emit(function.block() % pass.pieces * pass.span, DType::kU32);
    if (pass.merged > 0) {
      return tile.Merge(zero.Like(size), zero.Like(Log2(size)), first,
                        zero.Like(pass.merged % pass.whole));
    }
    const int64_t run = Padded(pass.written);
    ForRange(zero.Like(1), zero.Like(Log2(pass.span) + 1), [&](Val stage) {
      const Val bits = Min(stage, Log2(run)), halvings = stage - bits, used = size >> halvings;
      if (run < pass.span) function.builder().When(halvings > 0, [&] { tile.Halve(used, run); });
      // The last run of a row rises.
      tile.Merge(used, bits, first,
                 (1 << bits) & ((std::max(pass.whole, pass.span) >> halvings) - 1));
    });
  }

  Kernel& kernel_;
  const RowSort& sort_;
  int64_t tile_;
};

}  // namespace

void SortByNetwork(Kernel& kernel, const RowSort& sort, const SortSchedule& schedule) {
  NetworkSort(kernel, sort, schedule.tile).Emit();
}

}  // namespace modelc::cuda
