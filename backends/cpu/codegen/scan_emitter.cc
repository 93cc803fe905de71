// Emits a scan.
//
// If the scanned dimension is the innermost, each vector is scanned in registers. Otherwise the
// lanes are columns, and a work item takes a strip of them down its lines. Long lines are cut into
// parts for threads: one phase finds each part's total, and the next scans it from those before it.

#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/loops.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

// The sums of so many columns stay in the first-level cache.
constexpr int64_t kWidestStrip = 512;
// A strip takes this many steps with one vector before it turns to the next.
constexpr int64_t kStepsAtOnce = 16;
// A total along a line is taken in this many vectors, which hides the latency of combining.
constexpr int kVectorsOfTotal = 4;

class ScanEmitter {
 public:
  ScanEmitter(Kernel& kernel, const ScanSchedule& schedule)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        elements_(kernel.NewElementEmitter()),
        schedule_(schedule),
        scan_(mlir::cast<graph::ScanOp>(kernel.root())),
        type_(graph::TypeOf(scan_.getResult(0))),
        length_(graph::SizesOf(type_)[scan_.getDim()]),
        widens_(IsFloatSum(scan_.getCombiner())),
        point_(type_.getRank()) {
    graph::Shape others = LoopRun::Across(type_, scan_.getDim()).dims;
    if (!schedule.along && !others.empty())
      across_.Append(others.pop_back_val(), graph::SizesOf(type_));
    outer_ = LoopRun::Over(others, graph::SizesOf(type_));
    const Size wanted = CeilDiv(kernel.cpu().many_threads, outer_.size);
    const Size even = RoundUp(CeilDiv(across_.size, wanted), 4 * schedule.lanes);
    const int64_t room = std::max<int64_t>(kWidestStrip / scan_.getNumResults(), 1);
    width_ = MinSize(MinSize(across_.size, room), MaxSize(even, 4 * schedule.lanes));
    strips_ = CeilDiv(across_.size, width_);
    const int64_t unit = schedule.along ? kVectorsOfTotal * schedule.lanes : 1;
    part_length_ = length_ / schedule.parts / unit * unit;
    for (const mlir::Value result : scan_.getResults()) {
      dtypes_.push_back(widens_ ? DType::kF64 : DTypeOf(result));
      if (!schedule.along)
        sums_.push_back(builder_.Scratch(dtypes_.back(), std::min(width_.most(), room)));
    }
  }

  void Emit() {
    const Size items = outer_.size * strips_, parts = schedule_.parts;
    Kernel::Cost cost = kernel_.CostOfBody(items * parts);
    cost.typical *= schedule_.along ? 4 : 1;
    if (parts == 1) {
      return kernel_.ForEachItem(items, cost, [&](PointRef item) { ScanPart(item[0], 0); });
    }
    // An open number of parts is often 1, which leaves the first phase empty.
    const Size totals = IfLess(1, parts, items * parts * width_, 0);
    for (const DType dtype : dtypes_) totals_.push_back(kernel_.AllocateScratch(dtype, totals));
    kernel_.AddPhase(items * (parts - 1), cost,
                     [&](const Index& item) { FindTotal(item / (parts - 1), item % (parts - 1)); });
    kernel_.AddPhase(items * parts, cost,
                     [&](const Index& item) { ScanPart(item / parts, item % parts); });
  }

 private:
  // Some columns of the lines, or else one line.
  struct Strip {
    Index first;
    Size width;
    std::optional<Val> count;  // Of its columns, if only the run knows that.
  };

  void WithStrip(const Index& item, llvm::function_ref<void(const Strip&)> body) {
    PlaceRun(outer_, item / strips_, graph::SizesOf(type_), point_);
    const Size whole = across_.size / width_, rest = across_.size % width_;
    const Index first = item % strips_ * width_;
    if (rest == 0) return body({first, width_});
    if (rest.is_open() || width_.is_open())
      return body({first, width_, Min(across_.size - indices_.Emit(first), width_)});
    const Val number = indices_.Emit(item % strips_);
    builder_.When(
        number < whole, [&] { body({indices_.Bind(number, whole) * width_, width_}); },
        [&] { body({whole * width_, rest}); });
  }

  void ForColumns(const Strip& strip, llvm::function_ref<void(const Index&)> body) {
    if (!strip.count) return indices_.CoverWithVectors(strip.width, schedule_.lanes, body);
    indices_.CoverWithVectors(*strip.count, strip.width, schedule_.lanes, body);
  }

  Index OffsetOfTotal(const Index& item, const Index& part) const {
    return (item * schedule_.parts + part) * width_;
  }

  void FindTotal(const Index& item, const Index& part) {
    WithStrip(item, [&](const Strip& strip) {
      if (schedule_.along) {
        const int lanes = kVectorsOfTotal * schedule_.lanes;
        const Vals sums = indices_.For(
            part_length_ / lanes, Inits(lanes), [&](const Index& vector, const Vals& so_far) {
              return Combine(so_far,
                             Read(part * part_length_ + vector * lanes + indices_.Lane(lanes)));
            });
        return Store(totals_, OffsetOfTotal(item, part), LastLanes(ScanLanes(sums)));
      }
      ForColumns(strip, [&](const Index& columns) { Store(sums_, columns, Inits(1)); });
      const Val begin = indices_.Emit(part * part_length_);
      WalkColumns(strip, begin, begin + part_length_, /*writes=*/false);
      ForColumns(strip, [&](const Index& columns) {
        Store(totals_, OffsetOfTotal(item, part) + columns, Load(sums_, columns));
      });
    });
  }

  void ScanPart(const Index& item, const Index& part) {
    WithStrip(item, [&](const Strip& strip) {
      const Val number = indices_.Emit(part), is_last = Equal(number, schedule_.parts - 1);
      const Val begin = number * part_length_, end = Select(is_last, length_, begin + part_length_);
      auto start_of = [&](const Index& columns) {
        const Vals inits = Inits(columns.lanes());
        if (schedule_.parts == 1) return inits;
        return indices_.For(number.Like(0), number, schedule_.parts, inits,
                            [&](const Index& earlier, const Vals& so_far) {
                              return Combine(so_far,
                                             Load(totals_, OffsetOfTotal(item, earlier) + columns));
                            });
      };
      if (schedule_.along) return WalkLine(start_of(0), begin, end, is_last);
      ForColumns(strip, [&](const Index& columns) { Store(sums_, columns, start_of(columns)); });
      WalkColumns(strip, begin, end, /*writes=*/true);
    });
  }

  void WalkColumns(const Strip& strip, Val begin, Val end, bool writes) {
    // A fused reduction down the columns is computed again whenever the strip turns to a vector.
    const bool reduces = llvm::any_of(llvm::make_pointer_range(kernel_.body()), IsInlineReduction);
    const Size steps = reduces ? length_ : kStepsAtOnce;
    ForRange(begin.Like(0), (end - begin + (steps - 1)) / steps, [&](Val block) {
      const Val first = begin + block * steps;
      ForColumns(strip, [&](const Index& columns) {
        PlaceRun(across_, strip.first + columns, graph::SizesOf(type_), point_);
        Store(sums_, columns,
              indices_.For(first, Min(first + steps, end), length_, Load(sums_, columns),
                           [&](const Index& position, const Vals& before) {
                             Vals sums = Combine(before, Read(position));
                             if (writes) Write(position, sums);
                             return sums;
                           }));
      });
    });
  }

  void WalkLine(Vals start, Val begin, Val end, Val is_last) {
    const int lanes = schedule_.lanes;
    const Size rest = length_ % lanes;
    const bool is_cheap = widens_ || !DependsOnOrder(scan_.getCombiner());
    auto step = [&](const Index& positions, const Vals& before) {
      const Vals within = ScanLanes(Read(positions)), sums = Combine(before, within);
      Write(positions, sums);
      // Combining again keeps the shuffle out of the chain from one vector to the next.
      Vals last = is_cheap ? within : sums;
      for (Val& sum : last) sum = Splat(LanesOf(sum, sum.lanes() - 1, 1), positions.lanes());
      return is_cheap ? Combine(before, last) : last;
    };
    for (Val& sum : start) sum = Splat(sum, lanes);
    const Vals sums = indices_.For(begin / lanes, end / lanes, length_ / lanes, start,
                                   [&](const Index& vector, const Vals& before) {
                                     return step(vector * lanes + indices_.Lane(lanes), before);
                                   });
    if (rest == 0) return;
    builder_.When(is_last, [&] {
      if (rest.is_fixed()) {
        step(indices_.Lane(rest.fixed()) + (length_ - rest), LastLanes(sums));
      } else {
        indices_.For(builder_.Emit(length_ - rest), end, length_, LastLanes(sums), step);
      }
    });
  }

  // Combines each lane with those before it, at doubling distances.
  Vals ScanLanes(Vals sums) {
    const int lanes = sums[0].lanes();
    for (int distance = 1; distance < lanes; distance *= 2) {
      if (widens_) {  // Adding -0 changes nothing, so a sum needs no blend.
        const auto shifts = llvm::to_vector(llvm::seq(lanes - distance, 2 * lanes - distance));
        for (Val& sum : sums) sum = Shuffle(Splat(sum.Like(-0.0), lanes), sum, shifts) + sum;
        continue;
      }
      llvm::SmallVector<int> shifts, blends;
      for (int lane = 0; lane < lanes; ++lane) {
        shifts.push_back((lane + lanes - distance) % lanes);
        blends.push_back(lane < distance ? lane : lanes + lane);
      }
      const Vals combined = Combine(
          llvm::map_to_vector<2>(sums, [&](Val sum) { return Shuffle(sum, sum, shifts); }), sums);
      for (auto [sum, next] : llvm::zip(sums, combined))
        sum = Shuffle(sum, Splat(next, lanes), blends);
    }
    return sums;
  }

  static Vals LastLanes(const Vals& sums) {
    return llvm::map_to_vector<2>(sums, [](Val sum) { return LanesOf(sum, sum.lanes() - 1, 1); });
  }

  Vals Combine(Vals sums, const Vals& terms) {
    if (!widens_) return EmitCombiner(scan_.getCombiner(), sums, terms);
    for (auto [sum, term] : llvm::zip(sums, terms)) sum = sum + term;
    return sums;
  }

  Vals Evaluate(mlir::ValueRange values, PointRef point, int lanes) {
    Vals elements = elements_.EvaluateAll(values, point, lanes);
    for (auto [element, dtype] : llvm::zip(elements, dtypes_)) element = Convert(element, dtype);
    return elements;
  }
  Vals Inits(int lanes) { return Evaluate(scan_.getInits(), {}, lanes); }

  Vals Read(const Index& position) {
    point_[scan_.getDim()] = position;
    return Evaluate(scan_.getInputs(), point_, LanesOf(point_));
  }
  void Write(const Index& position, const Vals& sums) {
    point_[scan_.getDim()] = position;
    for (auto [result, memory, sum] : llvm::zip(scan_.getResults(), kernel_.results(), sums))
      indices_.Store(memory, OffsetOf({result, point_}), Convert(sum, memory.dtype));
  }

  Vals Load(llvm::ArrayRef<Pointer> arrays, const Index& offset) {
    return llvm::map_to_vector<2>(arrays,
                                  [&](Pointer array) { return indices_.Load(array, offset); });
  }
  void Store(llvm::ArrayRef<Pointer> arrays, const Index& offset, const Vals& values) {
    for (auto [array, value] : llvm::zip(arrays, values)) indices_.Store(array, offset, value);
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  Elements elements_;
  const ScanSchedule& schedule_;
  graph::ScanOp scan_;
  mlir::RankedTensorType type_;
  Size length_;
  // One long chain of f32 additions would lose digits that a sum in any other order keeps.
  bool widens_;
  Point point_;
  LoopRun outer_, across_;
  Size width_, strips_;
  Size part_length_;                    // The last part also has what is left over.
  llvm::SmallVector<DType, 2> dtypes_;  // In which the results are combined.
  // For each result: the running sums of a strip, and the totals of all parts.
  llvm::SmallVector<Pointer, 2> sums_, totals_;
};

}  // namespace

void Emit(Kernel& kernel, const ScanSchedule& schedule) { ScanEmitter(kernel, schedule).Emit(); }

}  // namespace modelc::cpu
