// Emits a depthwise convolution, with what follows it as an epilogue.
//
// The lanes are channels. A strip of neighbouring results stays in registers, so each input of a
// row is loaded once for all the taps that meet it. A row's first and last strips have code of
// their own, in which the padding is known. If the width is open, there is instead one copy for any
// strip that meets the padding, which tests each column of the input.

#include <map>

#include "backends/cpu/codegen/block_length.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/taps.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cpu {
namespace {

using graph::SizesOf;

// Of an open width, in a work item. Finding an item's row takes divisions, which they share.
constexpr int kStripsPerItem = 8;

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(Kernel& kernel, const DepthwiseSchedule& schedule)
      : kernel_(kernel),
        indices_(kernel.indices()),
        conv_(schedule.conv),
        shape_(SizesOf(conv_)),
        last_(shape_.size() - 1),
        sum_type_(ComputeType(DTypeOf(conv_))),
        lanes_(schedule.lanes),
        longest_strip_(schedule.strip),
        point_(shape_.size()),
        pixel_(shape_.size()),
        weight_(shape_.size()) {}

  void Emit() {
    sums_ = kernel_.builder().Scratch(sum_type_, int64_t{longest_strip_} * lanes_);
    const Size width = shape_[last_];
    const int item_width = longest_strip_ * (width.is_open() ? kStripsPerItem : 1);
    const Size parts = CeilDiv(width, item_width);
    const graph::Shape rows = graph::Join(0, graph::Sequence(2, last_));
    Sizes items = graph::Pick(shape_, rows);
    items.append({parts, CeilDiv(shape_[1], lanes_)});
    const Kernel::Cost cost(TotalCost(kernel_.body()), MinSize(width, item_width));
    kernel_.ForEachRange(items, cost, [&](PointRef item, Val begin, Val end) {
      vectors_ = {begin, end};
      for (auto [dim, position] : llvm::zip(rows, item)) point_[dim] = position;
      if (width.is_fixed()) return EmitOneOf(parts.fixed(), indices_.Emit(item.back()));
      InBlockOf(
          indices_, width, item_width, item.back(),
          [&](const Index& first, const BlockLength& length) { EmitOpenStrips(first, length); });
    });
  }

 private:
  // Adds the taps of one row of the window to the sums of a strip.
  using RowAdder = llvm::function_ref<Vals(const Vals& sums)>;

  void EmitOneOf(int64_t strips, Val strip) {
    const int64_t width = shape_[last_].fixed();
    const int length = llvm::divideCeil(width, strips);
    auto outer = [&](int64_t number) {
      EmitFixedStrip(number * length, std::min<int64_t>(length, width - number * length));
    };
    if (strips == 1) return outer(0);
    KernelBuilder& builder = kernel_.builder();
    builder.When(Equal(strip, 0), [&] { outer(0); });
    builder.When(Equal(strip, strips - 1), [&] { outer(strips - 1); });
    if (strips == 2) return;
    builder.When((strip > 0) & (strip < strips - 1), [&] {
      EmitFixedStrip((indices_.Bind(strip - 1, strips - 2) + 1) * length, length);
    });
  }

  // Visits the vectors of channels that the call has of the current strip.
  void ForChannels(llvm::function_ref<void(const Index&)> body) {
    const int64_t whole = shape_[1].fixed() / lanes_;
    const int rest = shape_[1].fixed() % lanes_;
    const auto [begin, end] = vectors_;
    if (whole > 0) {
      indices_.For(begin, Min(end, whole), whole,
                   [&](const Index& vector) { body(vector * lanes_ + indices_.Lane(lanes_)); });
    }
    if (rest > 0)
      kernel_.builder().When(end > whole, [&] { body(indices_.Lane(rest) + whole * lanes_); });
  }

  void EmitFixedStrip(const Index& first, int length) {
    EmitStrip(first, BlockLength(length), [&](const Vals& sums) { return AddRow(first, sums); });
  }

  void EmitOpenStrips(const Index& start, const BlockLength& width) {
    KernelBuilder& builder = kernel_.builder();
    ForBlocksIn(indices_, width, longest_strip_, [&](const Index& at, const BlockLength& length) {
      const Index first = start + at;
      const Index left = TapCoordinate(conv_, last_ - 2, first, 0);
      const Index right = TapCoordinate(conv_, last_ - 2, first + longest_strip_ - 1, Taps() - 1);
      const Val is_interior = IsInInput(left) & IsInInput(right);
      EmitStrip(first, length, [&](const Vals& sums) {
        return builder.If(
            is_interior, [&] { return AddColumns(left, sums, /*tests=*/false); },
            [&] { return AddColumns(left, sums, /*tests=*/true); });
      });
    });
  }

  void EmitStrip(const Index& first, const BlockLength& length, RowAdder add_row) {
    ForChannels([&](const Index& channel) {
      point_[1] = pixel_[1] = weight_[0] = channel;
      pixel_[0] = point_[0];
      const Vals zeros(length.most().fixed(), kernel_.builder().Zero(sum_type_, channel.lanes()));
      auto place = [&](const Index& at) { return at * lanes_ + indices_.Lane(channel.lanes()); };
      const Vals sums = ForEachTap(indices_, conv_, last_, point_, weight_, pixel_, zeros, add_row);
      for (auto [at, sum] : llvm::enumerate(sums)) indices_.Store(sums_, place(at), sum);
      ForEachIn(indices_, length, [&](const Index& at) {
        point_[last_] = first + at;
        kernel_.EmitEpilogue(conv_, point_, {indices_.Load(sums_, place(at))});
      });
    });
  }

  Vals AddRow(const Index& first, Vals sums) {
    Elements elements = kernel_.NewElementEmitter();
    for (auto [at, sum] : llvm::enumerate(sums)) {
      for (int64_t tap = 0; tap < Taps(); ++tap) {
        weight_[last_] = tap;
        const Vals before = {sum};
        auto add = [&](const Index& x) {
          pixel_[last_] = x;
          const Val input = Widen(elements.Evaluate(conv_.getInput(), pixel_));
          return Vals{Fma(input, Widen(elements.Evaluate(conv_.getKernel(), weight_)), before[0])};
        };
        const Index x = TapCoordinate(conv_, last_ - 2, first + at, tap);
        sum = indices_.IfInRange(x, SizesOf(conv_.getInput()).back(), before, add).front();
      }
    }
    return sums;
  }

  // AddRow for a strip of an open width, whose first tap is at the column `left`. Each sum takes
  // its taps in the same order.
  Vals AddColumns(const Index& left, Vals sums, bool tests) {
    struct Use {
      size_t sum;
      Val weight;
    };
    std::map<int64_t, llvm::SmallVector<Use>> columns;  // By their distances from `left`.
    Elements weights = kernel_.NewElementEmitter();
    for (int64_t tap = 0; tap < Taps(); ++tap) {
      weight_[last_] = tap;
      const Val weight = Widen(weights.Evaluate(conv_.getKernel(), weight_));
      for (size_t sum = 0; sum < sums.size(); ++sum) {
        const int64_t distance =
            sum * conv_.getStrides().back() + tap * conv_.getDilations().back();
        columns[distance].push_back({sum, weight});
      }
    }
    for (const auto& [distance, uses] : columns) {
      pixel_[last_] = left + distance;
      auto add = [&] {
        // An emitter of its own keeps the load inside the test.
        const Val input = Widen(kernel_.NewElementEmitter().Evaluate(conv_.getInput(), pixel_));
        Vals added = sums;
        for (const Use& use : uses) added[use.sum] = Fma(input, use.weight, added[use.sum]);
        return added;
      };
      sums = tests ? kernel_.builder().If(IsInInput(pixel_[last_]), add, sums) : add();
    }
    return sums;
  }

  Val IsInInput(const Index& column) {
    return Bitcast(indices_.Emit(column), DType::kU64) < SizesOf(conv_.getInput()).back();
  }

  int64_t Taps() { return SizesOf(conv_.getKernel()).back().fixed(); }

  Kernel& kernel_;
  IndexEmitter& indices_;
  graph::ConvOp conv_;
  SizesRef shape_;
  size_t last_;
  DType sum_type_;
  int lanes_;
  int longest_strip_;
  Pointer sums_;
  std::pair<Val, Val> vectors_;  // The range of vectors of channels, each of which is a work item.
  Point point_, pixel_, weight_;
};

}  // namespace

void Emit(Kernel& kernel, const DepthwiseSchedule& schedule) {
  DepthwiseEmitter(kernel, schedule).Emit();
}

}  // namespace modelc::cpu
