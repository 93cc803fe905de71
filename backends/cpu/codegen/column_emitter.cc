// Emits a reduction down the columns of wide rows, with what follows it as an epilogue.
//
// A vector of sums in registers would take a line here and a line there. So a stretch of sums stays
// on the stack, and a few rows at a time are read along it.

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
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
        input_(graph::SizesOf(reduce_.getInputs()[0])),
        rows_(LoopRun::Over(ReducedOrder(reduce_), input_)),
        accumulator_(reduce_.getCombiner(), rows_.size) {}

  void Emit() {
    const SizesRef shape = graph::SizesOf(reduce_.getResult(0));
    const Size columns = shape[minor_];
    const int64_t stretch = schedule_.stretch;
    const int lanes = 2 * kernel_.lanes();
    for (DType dtype : accumulator_.CarriedTypes())
      sums_.push_back(kernel_.builder().Scratch(dtype, stretch));
    const graph::Shape order = graph::Join(graph::OtherDims(shape.size(), minor_), minor_);
    Sizes items = graph::Pick(shape, order);
    items.back() = CeilDiv(columns, stretch);
    kernel_.ForEachItem(items, kernel_.CostOfBody(graph::Product(items)), [&](PointRef item) {
      point_ = graph::Pick(item, graph::InversePermutation(order));
      if (columns.is_open()) {
        const Index first = item.back() * stretch;
        const Val count = Min(columns - indices_.Emit(first), stretch);
        return EmitStretch(first, [&](VectorBody body) {
          indices_.CoverWithVectors(count, stretch, lanes, body);
        });
      }
      InBlock(indices_, columns.fixed(), stretch, item.back(), [&](const Index& first, int length) {
        EmitStretch(first, [&](VectorBody body) { indices_.ForVectors(length, lanes, body); });
      });
    });
  }

 private:
  using VectorBody = llvm::function_ref<void(const Index&)>;

  void EmitStretch(const Index& first, llvm::function_ref<void(VectorBody)> for_vectors) {
    auto along = [&](VectorBody body) {
      for_vectors([&](const Index& at) {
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
        auto terms_of = [&](int row) {
          PlaceRun(rows_, top + row, input_, inner);
          return elements.EvaluateAll(reduce_.getInputs(), inner, 1);
        };
        if (rows_.size.is_fixed()) {
          for (int row = 0; row < height; ++row) sums = accumulator_.Add(sums, terms_of(row));
          return Store(at, sums);
        }
        // Every open sum is compensated, which is cheap if it is once for all these rows.
        Vals group = terms_of(0);
        for (int row = 1; row < height; ++row)
          group = EmitCombiner(reduce_.getCombiner(), group, terms_of(row));
        Store(at, accumulator_.Add(sums, group));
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
  SizesRef input_;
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
