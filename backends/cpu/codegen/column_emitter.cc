// Emits a reduction down the columns of wide rows, with what follows it as an epilogue.
//
// A vector of sums in registers would take a line here and a line there. So a stretch of sums stays
// on the stack, and a few rows at a time are read along it.

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cpu {
namespace {

class ColumnEmitter {
 public:
  ColumnEmitter(Kernel& kernel, const ColumnSchedule& schedule)
      : kernel_(kernel),
        indices_(kernel.indices()),
        schedule_(schedule),
        reduce_(schedule.reduce),
        minor_(schedule.minor),
        input_(graph::ShapeOf(reduce_.getInputs()[0])),
        rows_(LoopRun::Over(ReducedOrder(reduce_), input_)),
        accumulator_(reduce_.getCombiner(), rows_.size) {}

  void Emit() {
    const graph::ShapeRef shape = graph::ShapeOf(reduce_.getResult(0));
    const int64_t columns = shape[minor_];
    const int64_t stretch = schedule_.stretch;
    for (DType dtype : accumulator_.CarriedTypes())
      sums_.push_back(kernel_.builder().Scratch(dtype, stretch));
    const graph::Shape order = graph::Join(graph::OtherDims(shape.size(), minor_), minor_);
    graph::Shape items = graph::Pick(shape, order);
    items.back() = llvm::divideCeil(columns, stretch);
    kernel_.ForEachItem(items, TotalCost(kernel_.body()), [&](PointRef item) {
      point_ = graph::Pick(item, graph::InversePermutation(order));
      InBlock(indices_, columns, stretch, item.back(),
              [&](const Index& first, int length) { EmitStretch(first, length); });
    });
  }

 private:
  void EmitStretch(const Index& first, int length) {
    auto along = [&](llvm::function_ref<void(const Index&)> body) {
      indices_.ForVectors(length, 2 * kernel_.lanes(), [&](const Index& at) {
        point_[minor_] = first + at;
        body(at);
      });
    };
    Elements elements = kernel_.NewElementEmitter();
    const Vals inits = accumulator_.Start(elements.EvaluateAll(reduce_.getInits(), {}, 1));
    along([&](const Index& at) { Store(at, inits); });
    indices_.ForBlocks(rows_.size, schedule_.rows_at_once, [&](const Index& top, int height) {
      along([&](const Index& at) {
        Vals sums = Load(at);
        Point inner = UnreducedPoint(reduce_, point_);
        for (int row = 0; row < height; ++row) {
          PlaceRun(rows_, top + row, input_, inner);
          sums = accumulator_.Add(sums, elements.EvaluateAll(reduce_.getInputs(), inner, 1));
        }
        Store(at, sums);
      });
    });
    along([&](const Index& at) {
      kernel_.EmitEpilogue(reduce_, point_, accumulator_.Finish(Load(at)));
    });
  }

  Vals Load(const Index& at) {
    return llvm::map_to_vector<2>(sums_, [&](Pointer sums) { return indices_.Load(sums, at); });
  }
  void Store(const Index& at, const Vals& values) {
    for (auto [sums, value] : llvm::zip(sums_, values)) indices_.Store(sums, at, value);
  }

  Kernel& kernel_;
  IndexEmitter& indices_;
  const ColumnSchedule& schedule_;
  graph::ReduceOp reduce_;
  int64_t minor_;
  graph::ShapeRef input_;
  LoopRun rows_;
  Accumulator accumulator_;
  llvm::SmallVector<Pointer> sums_;
  Point point_;
};

}  // namespace

void Emit(Kernel& kernel, const ColumnSchedule& schedule) {
  ColumnEmitter(kernel, schedule).Emit();
}

}  // namespace modelc::cpu
