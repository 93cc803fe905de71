// Emits a sort as a bitonic network on positions, which takes the same cycles for any keys.
//
// A row is padded to a power of two, with positions that come after all others. In each pass every
// place looks at its partner, and keeps the earlier or the later of the two. Both ask the
// comparator the same question, so the result is a permutation whatever it answers. Ties go by
// position.

#include "backends/tpu/codegen/elements.h"

namespace modelc::tpu {
namespace {

class SortEmitter {
 public:
  SortEmitter(Kernel& kernel, Pipeline& pipeline)
      : builder_(kernel.builder()),
        indices_(kernel.indices()),
        elements_(kernel, pipeline),
        grid_(pipeline.grid()),
        sort_(mlir::cast<graph::SortOp>(kernel.root())),
        dim_(sort_.getDim()),
        length_(graph::ShapeOf(sort_.getKeys()[0])[dim_]),
        padded_(llvm::bit_ceil<uint64_t>(length_)),
        rows_(grid_.spread.row_axis == graph::kNoDim || grid_.spread.row_axis == dim_
                  ? 1
                  : builder_.rows()),
        positions_(builder_.Allocate(DType::kI32, 2 * rows_ * Pitch())),
        point_(grid_.sizes.size()) {}

  void EmitStep(PointRef origin) {
    indices_.ForEachVector(grid_, origin, graph::ShapeRef(grid_.order).drop_back(), point_, [&] {
      ForEachPlace([&](const Index& place) { Set(0, place, indices_.Emit(place, DType::kI32)); });
      const int64_t stages = llvm::Log2_64(padded_);
      const Val zero = builder_.Integer(0, DType::kI32);
      builder_.For(
          builder_.Integer(1), builder_.Integer(stages + 1), {zero},
          [&](Val stage, const Vals& passes) {
            const Val run = 1 << Cast(stage, DType::kI32);
            return builder_.For(stage.Like(0), stage, passes, [&](Val round, const Vals& pass) {
              EmitPass(indices_.Bind(pass[0] & 1, 2), run, run >> (Cast(round, DType::kI32) + 1));
              return Vals{pass[0] + 1};
            });
          });
      indices_.ForEachVector(grid_, origin, dim_, point_, [&] {
        elements_.memory().Store(0, point_, Get(stages * (stages + 1) / 2 % 2, point_[dim_]));
      });
    });
  }

 private:
  int64_t Pitch() const { return std::max(padded_, grid_.spread.Unit(dim_)); }

  void ForEachPlace(llvm::function_ref<void(const Index&)> visit) {
    const int64_t row_axis = grid_.spread.row_axis == dim_ ? 0 : graph::kNoDim;
    Grid row(padded_, 0, {row_axis, 0, builder_.rows()});
    row.Grow(0, INT64_MAX);
    Point place(1);
    indices_.ForEachVector(row, Index(), 0, place, [&] { visit(place[0]); });
  }

  // Each pass reads one half of the buffer, and writes the other.
  Place At(const Index& half, const Index& place) {
    const int64_t size = rows_ * Pitch();
    return {positions_, half * size, indices_.Along(Axis::rows_, rows_) * Pitch() + place, size};
  }
  Val Get(const Index& half, const Index& place) {
    return elements_.memory().Load(At(half, place));
  }
  void Set(const Index& half, const Index& place, Val position) {
    elements_.memory().Store(At(half, place), position);
  }

  // Runs of `run` places rise and fall in turn, and partners are `distance` apart.
  void EmitPass(const Index& half, Val run, Val distance) {
    ForEachPlace([&](const Index& place) {
      const Val here = indices_.Emit(place, DType::kI32);
      const Val own = Get(half, place),
                other = Get(half, indices_.BindClamped(here ^ distance, padded_));
      const Val keeps_earlier = Equal(Equal(here & distance, 0), Equal(here & run, 0));
      Set(Index(1) - half, place,
          Select(Equal(elements_.Precedes(sort_, point_, own, other), keeps_earlier), own, other));
    });
  }

  Builder& builder_;
  Indices& indices_;
  Elements elements_;
  const Grid& grid_;
  graph::SortOp sort_;
  int64_t dim_, length_, padded_;
  int64_t rows_;  // That are sorted side by side.
  Buffer positions_;
  Point point_;
};

}  // namespace

void EmitSort(Kernel& kernel) {
  Pipeline pipeline(kernel, kernel.schedule().grid);
  SortEmitter emitter(kernel, pipeline);
  pipeline.Run([&](PointRef origin) { emitter.EmitStep(origin); });
}

}  // namespace modelc::tpu
