// Emits a sort as a heap of positions in the result itself, with the last in order on top.
//
// That needs no other memory, takes about n steps to find the first few of n, and stays inside its
// buffers whatever the comparator answers. Ties go by position, which makes it stable.

#include <cmath>

#include "backends/cpu/codegen/kernel.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cpu {
namespace {

class SortEmitter {
 public:
  explicit SortEmitter(Kernel& kernel)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        sort_(mlir::cast<graph::SortOp>(kernel.root())),
        length_(graph::ShapeOf(sort_.getKeys()[0])[sort_.getDim()]),
        count_(graph::ShapeOf(sort_)[sort_.getDim()]),
        row_(graph::RankOf(sort_)) {}

  void Emit() {
    constexpr double kComparisonCost = 200;
    const LoopRun rows = LoopRun::Across(sort_.getType(), sort_.getDim());
    const double cost = kComparisonCost * rows.size * (length_ + count_ * std::log2(count_));
    kernel_.ForEachItem(rows.size, cost, [&](PointRef item) {
      PlaceRun(rows, item[0], graph::ShapeOf(sort_), row_);
      SortRow();
    });
  }

 private:
  void SortRow() {
    const Val count = builder_.Integer(count_), top = builder_.Integer(0);
    indices_.For(count_, [&](const Index& i) {
      const Val slot = count - 1 - indices_.Emit(i);
      Sink(slot, slot, count);
    });
    indices_.For(length_ - count_, [&](const Index& i) {
      const Val position = count + indices_.Emit(i);
      builder_.When(Precedes(position, Get(top)), [&] { Sink(position, top, count); });
    });
    indices_.For(count_ - 1, [&](const Index& i) {
      const Val last = count - 1 - indices_.Emit(i), displaced = Get(last);
      Set(last, Get(top));
      Sink(displaced, top, last);
    });
  }

  // Puts `position` into a heap of `size`, from the empty `slot` downwards.
  void Sink(Val position, Val slot, Val size) {
    auto has_child = [&](const Vals& state) { return state[1] & (state[0] * 2 + 1 < size); };
    auto descend = [&](const Vals& state) {
      const Val hole = state[0], left = hole * 2 + 1, right = Min(left + 1, size - 1);
      const Val child = Select(Precedes(Get(left), Get(right)), right, left), later = Get(child);
      const Val moves = Precedes(position, later);
      Set(hole, later);
      return Vals{Select(moves, child, hole), moves};
    };
    Set(builder_.While({slot, builder_.Integer(1, DType::kBool)}, has_child, descend)[0], position);
  }

  Index OffsetAt(mlir::Value tensor, Val position) {
    Point point = row_;
    point[sort_.getDim()] = indices_.Bind(position, graph::ShapeOf(tensor)[sort_.getDim()]);
    return OffsetOf({tensor, point});
  }

  Val Get(Val slot) {
    return Cast(indices_.Load(kernel_.results()[0], OffsetAt(sort_, slot)), DType::kI64);
  }
  void Set(Val slot, Val position) {
    indices_.Store(kernel_.results()[0], OffsetAt(sort_, slot), Cast(position, DType::kI32));
  }

  Val Precedes(Val a, Val b) { return kernel_.NewElementEmitter().Precedes(sort_, row_, a, b); }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  graph::SortOp sort_;
  int64_t length_, count_;
  Point row_;
};

}  // namespace

void Emit(Kernel& kernel, const SortSchedule&) { SortEmitter(kernel).Emit(); }

}  // namespace modelc::cpu
