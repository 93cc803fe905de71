// Emits Fourier transforms. A block keeps its tile in shared memory, and in each stage a thread
// takes whole butterflies into its registers. Neighbouring threads read and write neighbouring
// elements of the tensors, whether the lines are rows or columns there.

#include "compiler/codegen/fft_emitter.h"

#include "backends/cuda/codegen/fft_schedule.h"
#include "backends/cuda/codegen/kernel.h"

namespace modelc::cuda {
namespace {

// The loads that a thread starts before it waits for the first. Each is a copy of the prologue, so
// a kernel of more than `kFewOps` has fewer.
constexpr int kLoadsTogether = 8, kLoadsOfLargeKernel = 4;
constexpr size_t kFewOps = 48;
// Shared memory serves this many bytes at once.
constexpr int64_t kAllBanksBytes = 128;
// A multiprocessor has 64 registers for each of this many threads, which a butterfly fits.
constexpr int kResidentThreads = 1024;

class BlockEmitter : public FftEmitter {
 public:
  BlockEmitter(Function& function, const FftLines& lines, const FftSchedule& schedule)
      : FftEmitter(function.indices(), lines,
                   FftPlaces(lines.points, schedule.largest_radix, /*odd_strides=*/true),
                   function.memory().results[0]),
        function_(function),
        tile_lines_(schedule.lines),
        all_lines_(lines.groups.size * lines.side_by_side.size),
        tile_(function.AllocateShared(lines.dtype,
                                      lines.copies * tile_lines_ * LinePitch(places_) * 2)) {}

  void Emit() {
    Read();
    const int copy = Transform();
    ForOwn(tile_lines_ * lines_.given, [&](const Index& number) {
      const Element element = ElementOf(number, lines_.given, lines_.writes_rows);
      function_.IfBelow(LineInTensor(element), all_lines_, [&](const Index& line) {
        Give(PointOf(line, element.position),
             Load({copy, element.line, places_.After(element.position)}));
      });
    });
  }

 private:
  struct Element {
    Index line, position;
  };

  // Numbers the elements of the tile in the order in which they lie in a tensor.
  Element ElementOf(const Index& number, int64_t positions, bool in_rows) const {
    if (in_rows) return {number / positions, number % positions};
    return {number % tile_lines_, number / tile_lines_};
  }

  Index LineInTensor(const Element& element) const {
    return function_.block() * tile_lines_ + element.line;
  }

  Point PointOf(const Index& line, const Index& position) const {
    const Size each = lines_.side_by_side.size;
    return lines_.PointOf(line / each, line % each, position);
  }

  // Lines beyond the last repeat it.
  void Read() {
    const int64_t count = tile_lines_ * lines_.taken, threads = function_.threads();
    const bool is_large = function_.memory().body->getOperations().size() > kFewOps;
    const int together = is_large ? kLoadsOfLargeKernel : kLoadsTogether;
    indices_.ForBlocks(
        llvm::divideCeil(count, threads), together, [&](const Index& first, int rounds) {
          auto number = [&](int round) { return (first + round) * threads + function_.thread(); };
          llvm::SmallVector<std::pair<Slot, ComplexVal>> loaded;
          for (int round = 0; round < rounds; ++round) {
            const Element element =
                ElementOf(function_.Limited(number(round), count), lines_.taken, lines_.reads_rows);
            const Index line = function_.Limited(LineInTensor(element), all_lines_);
            loaded.emplace_back(Slot{0, element.line, places_.Before(element.position)},
                                Take(PointOf(line, element.position)));
          }
          for (int round = 0; round < rounds; ++round) {
            function_.IfBelow(number(round), count, [&](const Index&) {
              Store(loaded[round].first, loaded[round].second);
            });
          }
        });
    function_.builder().Barrier();
  }

  // Unlike Function::ForShare, it keeps the round apart from the thread, so that most divisions of
  // the number cancel.
  void ForOwn(int64_t count, llvm::function_ref<void(const Index&)> body) {
    const int64_t threads = function_.threads(), whole = count / threads;
    indices_.For(whole, [&](const Index& round) { body(round * threads + function_.thread()); });
    if (count % threads == 0) return;
    function_.IfBelow(function_.thread(), count % threads,
                      [&](const Index& thread) { body(thread + whole * threads); });
  }

  Index EntryOf(const Slot& slot) const {
    return (slot.line + slot.copy * tile_lines_) * LinePitch(places_) + slot.place;
  }

  ComplexVal Lookup(Pointer table, const Index& entry) override {
    const Val pair = indices_.Load(table, entry * 2 + indices_.Lane(2));
    return {LanesOf(pair, 0, 1), LanesOf(pair, 1, 1)};
  }

  ComplexVal Load(const Slot& slot) override { return Lookup(tile_, EntryOf(slot)); }

  void Store(const Slot& slot, ComplexVal value) override {
    indices_.Store(tile_, EntryOf(slot) * 2 + indices_.Lane(2), FromLanes({value.re, value.im}));
  }

  // If there are lines for all banks, neighbouring threads take those, and share their constants.
  void ForEach(graph::ShapeRef shape, StageBody body) override {
    const int64_t count = graph::Product(shape);
    const bool along_lines = tile_lines_ * 2 * SizeOf(lines_.dtype) < kAllBanksBytes;
    ForOwn(tile_lines_ * count, [&](const Index& number) {
      const Element element = ElementOf(number, count, along_lines);
      body(element.line, Delinearize(element.position, shape));
    });
    function_.builder().Barrier();
  }

  std::unique_ptr<PointerElements> NewElements() override {
    return std::make_unique<PointerElements>(function_.NewElementEmitter());
  }

  Function& function_;
  int64_t tile_lines_;
  Size all_lines_;
  Pointer tile_;
};

}  // namespace

void Emit(Kernel& kernel, const FftSchedule& schedule) {
  const FftLines lines(kernel.body());
  Function& function = kernel.AddFunction(
      CeilDiv(lines.groups.size * lines.side_by_side.size, schedule.lines), schedule.threads);
  function.builder().ExpectResidentBlocks(kResidentThreads / std::max(schedule.threads, 128));
  BlockEmitter(function, lines, schedule).Emit();
}

}  // namespace modelc::cuda
