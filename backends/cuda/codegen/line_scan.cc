#include "backends/cuda/codegen/line_scan.h"

#include "backends/cuda/codegen/ordering_schedules.h"
#include "backends/cuda/codegen/scratch.h"
#include "compiler/codegen/loops.h"
#include "dialects/assertion.h"

namespace modelc::cuda {
namespace {

// A thread that walks a line loads this many elements before it needs the first.
constexpr int64_t kLoadsAhead = 8;

Vals FromLowerLanes(Builder& builder, const Vals& values, int distance) {
  return llvm::map_to_vector<2>(values,
                                [&](Val value) { return builder.FromLowerLane(value, distance); });
}

// Combines each of a warp's first `lanes` with those before it.
Vals ScanWarp(Function& function, const Combine& combine, Vals sums, int64_t lanes) {
  const Val lane = function.indices().EmitNarrow(function.thread() % kWarpSize);
  for (int distance = 1; distance < lanes; distance *= 2) {
    sums = SelectEach(lane < distance, sums,
                      combine(FromLowerLanes(function.builder(), sums, distance), sums));
  }
  return sums;
}

// One function of a scan. It either writes the scanned lines, or only each part's total.
class ScanPass {
 public:
  ScanPass(const Lines& lines, const ScanSchedule& schedule)
      : lines_(lines), schedule_(schedule), vectors_(lines.length / schedule.lanes) {
    const Size share = MinSize(CeilDiv(vectors_, schedule.parts), vectors_);
    const int64_t members = schedule.by_blocks ? schedule.threads : 1;
    rounds_ = std::min(llvm::divideCeilSigned(share.most(), members),
                       schedule.by_blocks ? kScanRounds : kLoadsAhead);
    tile_ = rounds_ * members;
    tiles_ = CeilDiv(share, tile_);
    parts_ = share.is_fixed() ? CeilDiv(vectors_, tiles_ * tile_) : schedule.parts;
  }

  // Fewer than the schedule's, if some of those would be empty. With open sizes, the last may be.
  Size parts() const { return parts_; }

  void Emit(Kernel& kernel, const ScratchArrays& totals, bool writes) {
    const Size count = lines_.count, all = count * parts_;
    // A total in any order needs only one exchange, so fewer threads each take more.
    const bool only_sums = !writes && schedule_.by_blocks && lines_.is_commutative;
    const bool halves = only_sums && schedule_.threads % (2 * kWarpSize) == 0;
    Function& function =
        kernel.AddFunction(schedule_.by_blocks ? all : CeilDiv(all, schedule_.threads),
                           halves ? schedule_.threads / 2 : schedule_.threads);
    PointerElements elements = function.NewElementEmitter();
    const Context context{function, elements, lines_.identity(function, elements), writes};
    auto scan_part = [&](const Index& line, const Index& part) {
      auto total_before = [&](const Index& earlier) {
        return totals.Load(function, earlier * count + line);
      };
      const Vals start =
          writes && parts_.most() > 1
              ? function.indices().IfInRange(part - 1, parts_, context.identity, total_before)
              : context.identity;
      auto step = [&](const Index& tile, const Vals& carried) {
        const Index first = (part * tiles_ + tile) * tile_;
        return schedule_.by_blocks ? StepTogether(context, line, first, carried)
                                   : StepAlone(context, line, first, carried);
      };
      const Vals total =
          function.indices().IfInRange(part * tiles_ * tile_, vectors_, start, [&](const Index&) {
            return only_sums ? SumTogether(context, line, part)
                             : function.indices().For(tiles_, start, step);
          });
      if (writes) return;
      function.IfBelow(schedule_.by_blocks ? function.thread() : 0, 1,
                       [&](const Index&) { totals.Store(function, part * count + line, total); });
    };
    if (schedule_.by_blocks) {
      return WithPart(function,
                      [&](const Index& part) { scan_part(function.block() / parts_, part); });
    }
    function.IfBelow(function.block() * schedule_.threads + function.thread(), all,
                     [&](const Index& thread) { scan_part(thread % count, thread / count); });
  }

 private:
  struct Context {
    Function& function;
    PointerElements& elements;
    Vals identity;
    bool writes;
  };

  // A last part that is cut short gets code of its own, so that the others test no bounds.
  void WithPart(Function& function, llvm::function_ref<void(const Index&)> body) const {
    const Index part = function.block() % parts_;
    if (parts_ == 1 || tiles_.is_open() || parts_.is_open() || vectors_ % (tiles_ * tile_) == 0)
      return body(part);
    const Val number = function.indices().EmitNarrow(part);
    function.builder().When(
        number < parts_.fixed() - 1, [&] { body(function.indices().Bind(number, parts_ - 1)); },
        [&] { body(parts_ - 1); });
  }

  Index PositionsOf(const Context& context, const Index& vector) const {
    return vector * schedule_.lanes + context.function.indices().Lane(schedule_.lanes);
  }

  // Beyond the line's end it reads the last vector again. With no branch, loads can overlap.
  Vals Read(const Context& context, const Index& line, const Index& vector) const {
    return lines_.read(context.function, context.elements, line,
                       PositionsOf(context, context.function.Limited(vector, vectors_)));
  }

  Vals Masked(const Context& context, const Index& vector, const Vals& terms) const {
    return SelectEach(context.function.IsBelow(vector, vectors_), terms, context.identity);
  }

  void Write(const Context& context, const Index& line, const Index& vector,
             const Vals& sums) const {
    context.function.IfBelow(vector, vectors_, [&](const Index& inside) {
      lines_.write(context.function, line, PositionsOf(context, inside), sums);
    });
  }

  Vals StepAlone(const Context& context, const Index& line, const Index& first, Vals sums) const {
    llvm::SmallVector<Vals> terms;
    for (int64_t round = 0; round < rounds_; ++round)
      terms.push_back(Masked(context, first + round, Read(context, line, first + round)));
    for (int64_t round = 0; round < rounds_; ++round) {
      sums = lines_.combine(sums, terms[round]);
      if (context.writes) Write(context, line, first + round, sums);
    }
    return sums;
  }

  // Combines each lane of a thread's vectors with those before it.
  llvm::SmallVector<Vals> ScanVector(const Vals& vectors) const {
    llvm::SmallVector<Vals> sums;
    for (int lane = 0; lane < schedule_.lanes; ++lane) {
      const Vals terms =
          llvm::map_to_vector<2>(vectors, [&](Val vector) { return LanesOf(vector, lane, 1); });
      sums.push_back(lane == 0 ? terms : lines_.combine(sums.back(), terms));
    }
    return sums;
  }

  Vals SumTogether(const Context& context, const Index& line, const Index& part) const {
    Function& function = context.function;
    const int64_t threads = function.threads();
    const Size size = tiles_ * tile_;
    auto add = [&](const Index& step, const Vals& sums) {
      Vals own;
      for (int64_t round = 0; round < rounds_; ++round) {
        const Index vector = part * size + (step * rounds_ + round) * threads + function.thread();
        const Vals total = Masked(context, vector, ScanVector(Read(context, line, vector)).back());
        own = round == 0 ? total : lines_.combine(own, total);
      }
      return lines_.combine(sums, own);
    };
    const Vals sums = function.indices().For(size / (rounds_ * threads), context.identity, add);
    Vals total = context.identity;
    ScanBlock(function, lines_.combine, sums, total);
    return total;
  }

  Vals StepTogether(const Context& context, const Index& line, const Index& first,
                    Vals carried) const {
    const Index thread = context.function.thread();
    auto vector_of = [&](int64_t round) {
      return first + (thread / kWarpSize * rounds_ + round) * kWarpSize + thread % kWarpSize;
    };
    llvm::SmallVector<llvm::SmallVector<Vals>, kScanRounds> within;
    llvm::SmallVector<Vals> totals;
    for (int64_t round = 0; round < rounds_; ++round) {
      within.push_back(ScanVector(Read(context, line, vector_of(round))));
      totals.push_back(Masked(context, vector_of(round), within.back().back()));
    }
    const auto before = ScanBlock(context.function, lines_.combine, totals, carried);
    for (int64_t round = 0; context.writes && round < rounds_; ++round) {
      llvm::SmallVector<Vals> lanes(carried.size());
      for (const Vals& own : within[round]) {
        const Vals sums = lines_.combine(before[round], own);
        for (auto [of_result, sum] : llvm::zip(lanes, sums)) of_result.push_back(sum);
      }
      Write(context, line, vector_of(round), llvm::map_to_vector<2>(lanes, FromLanes));
    }
    return carried;
  }

  const Lines& lines_;
  const ScanSchedule& schedule_;
  Size vectors_;    // Of a line.
  int64_t rounds_;  // The vectors that a thread has of each tile.
  int64_t tile_;    // In vectors.
  Size tiles_;      // Of each part.
  Size parts_;
};

}  // namespace

llvm::SmallVector<Vals> ScanBlock(Function& function, const Combine& combine,
                                  llvm::ArrayRef<Vals> terms, Vals& carried) {
  Builder& builder = function.builder();
  IndexEmitter& indices = function.indices();
  const Index thread = function.thread(), first_group = thread / kWarpSize * std::ssize(terms);
  const Val lane = indices.EmitNarrow(thread % kWarpSize);
  const int64_t groups = function.threads() / kWarpSize * std::ssize(terms);
  MODELC_ASSERT(groups <= kWarpSize && "one warp scans the totals of all");
  llvm::SmallVector<Pointer> totals, ends;
  for (const Val sum : carried) {
    totals.push_back(function.AllocateShared(sum.dtype, groups));
    ends.push_back(function.AllocateShared(sum.dtype, groups + 1));
  }
  auto load = [&](llvm::ArrayRef<Pointer> arrays, const Index& group) {
    return llvm::map_to_vector<2>(arrays,
                                  [&](Pointer array) { return indices.Load(array, group); });
  };
  auto store = [&](llvm::ArrayRef<Pointer> arrays, const Index& group, const Vals& sums) {
    for (auto [array, sum] : llvm::zip(arrays, sums)) indices.Store(array, group, sum);
  };

  llvm::SmallVector<Vals> before;
  for (int64_t number = 0; number < std::ssize(terms); ++number) {
    const Vals sums = ScanWarp(function, combine, terms[number], kWarpSize);
    builder.When(Equal(lane, kWarpSize - 1), [&] { store(totals, first_group + number, sums); });
    before.push_back(FromLowerLanes(builder, sums, 1));
  }
  builder.Barrier();
  function.IfBelow(thread, kWarpSize, [&](const Index& own) {
    const Vals sums = combine(
        carried, ScanWarp(function, combine, load(totals, function.Limited(own, groups)), groups));
    function.IfBelow(own, groups, [&](const Index& group) { store(ends, group + 1, sums); });
    function.IfBelow(own, 1, [&](const Index&) { store(ends, 0, carried); });
  });
  builder.Barrier();
  for (int64_t number = 0; number < std::ssize(terms); ++number) {
    const Vals start = load(ends, first_group + number);
    before[number] = SelectEach(Equal(lane, 0), start, combine(start, before[number]));
  }
  carried = load(ends, groups);
  return before;
}

void ScanLines(Kernel& kernel, const Lines& lines, const ScanSchedule& schedule) {
  ScanPass pass(lines, schedule);
  ScratchArrays totals;
  kernel.OnlyIf(OneIfLess(1, pass.parts()), [&] {
    totals = ScratchArrays(kernel, lines.dtypes, lines.count * pass.parts());
    pass.Emit(kernel, totals, /*writes=*/false);
    Lines of_parts = lines;
    of_parts.length = pass.parts();
    of_parts.read = [&](Function& function, PointerElements&, const Index& line,
                        const Index& part) {
      return totals.Load(function, part * lines.count + line);
    };
    of_parts.write = [&](Function& function, const Index& line, const Index& part,
                         const Vals& sums) {
      totals.Store(function, part * lines.count + line, sums);
    };
    ScanTotals(kernel, of_parts);
  });
  pass.Emit(kernel, totals, /*writes=*/true);
}

void ScanTotals(Kernel& kernel, const Lines& lines) {
  const int64_t length = std::min<int64_t>(lines.length.most(), kBlockThreads);
  ScanSchedule schedule{.by_blocks = length > kWarpSize};
  if (schedule.by_blocks) schedule.threads = llvm::alignTo(length, kWarpSize);
  ScanLines(kernel, lines, schedule);
}

}  // namespace modelc::cuda
