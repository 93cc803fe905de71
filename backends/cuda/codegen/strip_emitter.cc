// Each result adds its taps in order and skips those in the padding, as the element emitter does.
// Without a team, and up to kSumBlock taps, the two therefore give the same bits.

#include "backends/cuda/codegen/strip_emitter.h"

#include <map>
#include <optional>

#include "backends/cuda/codegen/team.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

using graph::SizesOf;

class StripEmitter {
 public:
  StripEmitter(Kernel& kernel, const StripSchedule& schedule)
      : schedule_(schedule),
        conv_(schedule.conv),
        last_(graph::RankOf(conv_) - 1),
        function_(kernel.AddFunction(
            CeilDiv(graph::Product(schedule.ItemShape()), kBlockThreads / schedule.team.size))),
        indices_(function_.indices()),
        zeros_(schedule.length,
               function_.builder().Zero(ComputeType(DTypeOf(conv_)), schedule.lanes)) {}

  void Emit() {
    const Sizes items = schedule_.ItemShape();
    const Index item = ItemOf(function_, schedule_.team);
    // A team beyond the last item repeats that one, since shuffles and barriers need every thread.
    const Point place = Delinearize(function_.Limited(item, graph::Product(items)), items);
    first_ = {place.front(), place.back() * schedule_.lanes + indices_.Lane(schedule_.lanes)};
    first_.append(place.begin() + 1, place.end() - 1);
    first_[last_] = first_[last_] * schedule_.length;

    auto add = [](Vals sums, const Vals& others) {
      for (auto [sum, other] : llvm::zip_equal(sums, others)) sum = sum + other;
      return sums;
    };
    const Vals sums = CombineTeam(function_, schedule_.team, SumOwnSteps(), add);
    const Val is_storing = function_.IsBelow(item, graph::Product(items)) &
                           function_.IsBelow(MemberOf(function_, schedule_.team), 1);
    function_.builder().When(is_storing, [&] {
      for (auto [at, sum] : llvm::enumerate(sums)) {
        function_.IfBelow(first_[last_] + at, SizesOf(conv_)[last_], [&](const Index& position) {
          Point point = first_;
          point[last_] = position;
          function_.NewElementEmitter().FinishEpilogue(conv_, point, {sum});
        });
      }
    });
  }

 private:
  Vals SumOwnSteps() {
    const Sizes steps = schedule_.StepShape();
    auto for_own = [&](const Vals& initial, IndexEmitter::Body body) {
      return function_.ForShare(MemberOf(function_, schedule_.team), schedule_.team.size,
                                graph::Product(steps), initial, body);
    };
    const Size own_taps =
        CeilDiv(graph::Product(steps), schedule_.team.size) * schedule_.taps_per_step;
    if (!graph::IsFloat(conv_) || own_taps.most() <= kSumBlock) {
      return for_own(zeros_, [&](const Index& step, const Vals& sums) {
        return AddStep(Delinearize(step, steps), sums);
      });
    }
    // Each step's sum joins a compensated total. The excesses follow the totals.
    const size_t count = zeros_.size();
    Vals totals = for_own(Vals(2 * count, zeros_[0]), [&](const Index& step, Vals state) {
      const Vals terms = AddStep(Delinearize(step, steps), zeros_);
      for (size_t at = 0; at < count; ++at) {
        const Vals next = AddCompensated({state[at], state[count + at]}, terms[at]);
        state[at] = next[0];
        state[count + at] = next[1];
      }
      return state;
    });
    totals.truncate(count);
    return totals;
  }

  // Finds the step's row of the input, unless that lies in the padding.
  Vals AddStep(PointRef step, const Vals& sums) {
    const SizesRef input = SizesOf(conv_.getInput());
    Point pixel = first_, weight = {first_[1], 0};
    pixel[1] = first_[1] / (SizesOf(conv_)[1] / input[1]);
    llvm::append_range(weight, step);
    weight[last_] = weight[last_] * schedule_.taps_per_step;
    auto from_dim = [&](auto& self, size_t dim) -> Vals {
      if (dim == last_) {
        // A row that is only padding has no nearest pixel.
        return indices_.IfInRange(0, input[dim], sums,
                                  [&](const Index&) { return AddRow(pixel, weight, sums); });
      }
      return indices_.IfInRange(TapCoordinate(conv_, dim - 2, first_[dim], weight[dim]), input[dim],
                                sums, [&](const Index& index) {
                                  pixel[dim] = index;
                                  return self(self, dim + 1);
                                });
    };
    return from_dim(from_dim, 2);
  }

  // `weight` is the point of the step's first tap. It has no branches, so that all its loads can
  // be under way at once. In place of the padding, it loads the nearest pixel and drops the sum.
  Vals AddRow(Point pixel, Point weight, Vals sums) {
    struct Product {
      int64_t result, tap;
    };
    // By the distance of their pixel from the first.
    std::map<int64_t, llvm::SmallVector<Product>> products;
    const Index start = TapCoordinate(conv_, last_ - 2, first_[last_], weight[last_]);
    PointerElements elements = function_.NewElementEmitter();
    Vals factors;
    for (int64_t tap = 0; tap < schedule_.taps_per_step; ++tap) {
      factors.push_back(Widen(elements.Evaluate(conv_.getKernel(), weight)));
      weight[last_] = weight[last_] + 1;
      for (int64_t result = 0; result < schedule_.length; ++result) {
        products[result * conv_.getStrides().back() + tap * conv_.getDilations().back()].push_back(
            {result, tap});
      }
    }

    const Size width = SizesOf(conv_.getInput()).back();
    for (const auto& [distance, meetings] : products) {
      const Index x = start + distance;
      if (SurelyLess(x.max(), 0) || SurelyAtMost(width, x.min())) continue;
      std::optional<Val> is_inside;
      pixel[last_] = x;
      if (!SurelyAtMost(0, x.min()) || !SurelyLess(x.max(), width)) {
        const Val value = function_.EmitBeside(x, width);
        is_inside = (value >= 0) & (value < width);
        pixel[last_] = indices_.BindClamped(value, width);
      }
      const Val input = Widen(elements.Evaluate(conv_.getInput(), pixel));
      for (auto [result, tap] : meetings) {
        const Val sum = Fma(input, factors[tap], sums[result]);
        sums[result] = is_inside ? Select(*is_inside, sum, sums[result]) : sum;
      }
    }
    return sums;
  }

  const StripSchedule& schedule_;
  graph::ConvOp conv_;
  size_t last_;  // The dimension along which a strip lies.
  Function& function_;
  IndexEmitter& indices_;
  Vals zeros_;
  Point first_;  // Of the strip's first result.
};

}  // namespace

void EmitStrips(Kernel& kernel, const StripSchedule& schedule) {
  StripEmitter(kernel, schedule).Emit();
}

}  // namespace modelc::cuda
