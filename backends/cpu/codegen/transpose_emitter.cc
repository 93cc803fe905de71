// Emits fusions that read an argument across the direction in which they write.
//
// The domain is walked in square tiles. Each such argument's tile is loaded along its own rows,
// transposed in registers and left on the stack. The body then runs along the result's rows.

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc::cpu {
namespace {

constexpr size_t kMaxStagedArguments = 16;

class TransposeEmitter {
 public:
  TransposeEmitter(Kernel& kernel, const LoopNest& nest, const TransposeSchedule& schedule)
      : kernel_(kernel),
        indices_(kernel.indices()),
        builder_(kernel.builder()),
        nest_(nest),
        tiles_per_item_(schedule.squares_per_item),
        down_(nest.runs[*nest.transposed_run]),
        across_(nest.runs.back()),
        shape_(graph::SizesOf(DomainOf(kernel.body()))),
        point_(shape_.size()) {}

  void Emit() {
    const int64_t side = kSquare * tiles_per_item_;
    Sizes items;
    for (const LoopRun& run : nest_.runs) {
      items.push_back(&run == &down_ || &run == &across_ ? CeilDiv(run.size, side) : run.size);
    }
    kernel_.ForEachItem(items, kernel_.CostOfBody(graph::Product(items)), [&](PointRef item) {
      for (auto [run, position] : llvm::zip(nest_.runs, item))
        PlaceRun(run, position, shape_, point_);
      ForTiles(down_, item[*nest_.transposed_run], [&](const Side& down) {
        ForTiles(across_, item.back(), [&](const Side& across) { EmitTile(down, across); });
      });
    });
  }

 private:
  // Where a tile lies along one run.
  struct Side {
    Index first;
    Index lanes;  // One for each position.
    // How many positions it has, if its lanes are those of a partial vector.
    std::optional<Val> count;
  };

  // Visits the tiles along `run` in one work item, of which the run's last may be narrow.
  void ForTiles(const LoopRun& run, const Index& item,
                llvm::function_ref<void(const Side&)> visit) {
    const Size whole = run.size / kSquare, tail = run.size % kSquare;
    const Val begin = indices_.Emit(item * tiles_per_item_), end = begin + tiles_per_item_;
    if (whole != 0) {
      indices_.For(begin, Min(end, whole), whole,
                   [&](const Index& tile) { visit({tile * kSquare, indices_.Lane(kSquare)}); });
    }
    if (tail == 0) return;
    builder_.When(end > whole, [&] {
      if (tail.is_fixed()) return visit({whole * kSquare, indices_.Lane(tail.fixed())});
      const Val count = builder_.Emit(tail);
      builder_.When(count > 0, [&] {
        const Index tile = indices_.Bind(builder_.Emit(whole), MaxSize(whole + 1, 2));
        visit({tile * kSquare, indices_.PartialLanes(count, kSquare), count});
      });
    });
  }

  void EmitTile(const Side& down, const Side& across) {
    mlir::Block* tile = builder_.block();
    const int height = down.lanes.lanes(), width = across.lanes.lanes();
    auto emit_row = [&](const Index& row) {
      PlaceRun(down_, down.first + row, shape_, point_);
      PlaceRun(across_, across.first + across.lanes, shape_, point_);
      Elements elements = kernel_.NewElementEmitter();
      staged_ = 0;
      for (const Access& access : TraceAccesses(kernel_.body(), point_, indices_.space())) {
        if (height == 1 || width == 1 || !ShouldStage(access, row, across)) continue;
        const Pointer stage = Stage(access, row, down, across, tile);
        elements.Provide(access, indices_.Load(stage, row * kSquare + indices_.Lane(width)));
      }
      elements.Finish(point_);
    };
    if (!down.count) return indices_.For(height, emit_row);
    indices_.For(builder_.Integer(0), *down.count, height, emit_row);
  }

  bool ShouldStage(const Access& access, const Index& row, const Side& across) const {
    if (access.value.getDefiningOp() || staged_ == kMaxStagedArguments) return false;
    const Index offset = OffsetOf(access);
    const bool is_consecutive =
        offset.FactorOf(across.lanes.AsAtom()) == Size(1) && (offset - across.lanes).lanes() == 1;
    return offset.FactorOf(row.AsAtom()) == Size(1) && offset.lanes() == across.lanes.lanes() &&
           !is_consecutive && indices_.IsBound(offset);
  }

  // Fills a buffer before the loop over the tile's rows.
  Pointer Stage(const Access& access, const Index& row, const Side& down, const Side& across,
                mlir::Block* tile) {
    const KernelBuilder::Hoist hoist(builder_, tile);
    const Pointer memory = kernel_.MemoryOf(access.value);
    const int width = across.lanes.lanes();
    Vals lines;
    for (int lane = 0; lane < width; ++lane) {
      const Index column = across.count ? indices_.Bind(Min(*across.count - 1, lane), width) : lane;
      const Index offset = OffsetOf(access).Substitute([&](const Atom* atom) -> Index {
        if (atom == across.lanes.AsAtom()) return column;
        return atom == row.AsAtom() ? down.lanes : Index(atom);
      });
      lines.push_back(indices_.Load(memory, offset));
    }
    if (staged_ == stages_.size())
      stages_.push_back(builder_.Scratch(DType::kU64, int64_t{kSquare} * kSquare));
    const Pointer stage{stages_[staged_++].address, memory.dtype};
    for (auto [row, line] : llvm::enumerate(Transposed(lines)))
      indices_.Store(stage, indices_.Lane(width) + row * kSquare, line);
    return stage;
  }

  Kernel& kernel_;
  IndexEmitter& indices_;
  KernelBuilder& builder_;
  const LoopNest& nest_;
  const int64_t tiles_per_item_;  // Each way.
  const LoopRun &down_, &across_;
  SizesRef shape_;
  Point point_;
  llvm::SmallVector<Pointer> stages_;
  size_t staged_ = 0;
};

}  // namespace

void Emit(Kernel& kernel, const TransposeSchedule& schedule) {
  const LoopNest nest = LoopNest::Of(kernel.body());
  TransposeEmitter(kernel, nest, schedule).Emit();
}

}  // namespace modelc::cpu
