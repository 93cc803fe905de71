// A window's *period* is the number of consecutive steps for which it stays in the same place. Each
// slot has a semaphore, on which a step waits until the slot's DMA is done. A window that is read,
// with two slots and a period of 3, goes like this:
//
//   before step 0    fetch for steps 0 to 2 into slot 0, and for steps 3 to 5 into slot 1
//   after step 2     fetch for steps 6 to 8 into slot 0
//   after step 5     fetch for steps 9 to 11 into slot 1
//
// Windows are discovered while the body of a step is emitted. So Open goes back, and inserts the
// first fetches before the loop, and the wait before the code that uses the window.

#include "backends/tpu/codegen/pipeline.h"

#include "compiler/constants.h"
#include "dialects/assertion.h"
#include "dialects/graph/layout.h"

namespace modelc::tpu {
namespace {

bool DependsOn(PointRef point, const Index& variable) {
  const Atom* atom = variable.AsAtom();
  return atom && llvm::any_of(point, [&](const Index& index) { return index.DependsOn(atom); });
}

}  // namespace

Pipeline::Pipeline(Kernel& kernel, Grid grid)
    : kernel_(kernel),
      builder_(kernel.builder()),
      indices_(kernel.indices()),
      grid_(std::move(grid)) {}

void Pipeline::Run(llvm::function_ref<void(PointRef)> step) {
  indices_.For(grid_.Steps(), [&](const Index& counter) {
    const Val number = indices_.Emit(counter);
    step(Enter(number));
    Leave(number);
  });
  Finish();
}

Point Pipeline::PositionOf(Val step) {
  // The step's number is taken apart into digits, the innermost axis first.
  Point position(grid_.sizes.size() + 1);
  position[0] = indices_.BindPosition(builder_.Make<CoreOp>(DType::kI64, false), grid_.cores);
  for (int64_t axis : llvm::reverse(grid_.order)) {
    if (grid_.Steps(axis) == 1) continue;
    position[axis + 1] = indices_.BindPosition(step % grid_.Steps(axis), grid_.Steps(axis));
    step = step / grid_.Steps(axis);
  }
  return position;
}

Point Pipeline::Enter(Val step) {
  step_ = step;
  block_ = builder_.block();
  position_ = PositionOf(step);
  Point origin;
  for (auto [axis, block] : llvm::enumerate(grid_.blocks)) {
    // Along the split axis, each core has a run of blocks of its own.
    const Index first =
        static_cast<int64_t>(axis) == grid_.split ? position_[0] * grid_.Steps(axis) : 0;
    origin.push_back((first + position_[axis + 1]) * block);
  }
  return origin;
}

// The window that `point` needs, with no memory yet.
Pipeline::Window Pipeline::Bound(Use use, View view, PointRef point) const {
  // A window covers all values of what varies within a step. A resident one also covers all of the
  // core's steps, so that only the core's number is left to say where it starts.
  auto varies = [&](const Atom* atom) {
    return !indices_.IsFixed(atom) ||
           (use == Use::kResident && llvm::is_contained(llvm::drop_begin(position_), Index(atom)));
  };
  llvm::erase_if(view.dims,
                 [&](const View::Dim& dim) { return dim.size == 1 && point[dim.coordinate] == 0; });
  Window window;
  window.use = use;
  window.view = std::move(view);
  for (const View::Dim& dim : window.view.dims) {
    const auto [first, count] = point[dim.coordinate].Hull(varies);
    window.start.push_back(first);
    window.counts.push_back(count);
  }
  window.period =
      grid_.Period([&](int64_t axis) { return DependsOn(window.start, position_[axis + 1]); });
  const bool alternates =
      kernel_.schedule().double_buffers && use != Use::kUpdate && window.period < grid_.Steps();
  window.slots = alternates ? 2 : 1;
  return window;
}

std::optional<Place> Pipeline::Locate(Use use, int64_t buffer, const View& view, PointRef point,
                                      int64_t most_bytes) {
  Window wanted = Bound(use, view, point);
  wanted.buffer = buffer;
  const mlir::RankedTensorType type = kernel_.TypeOfBuffer(buffer);
  wanted.padded = wanted.counts;
  // A tensor that is tiled in HBM has its rows padded to whole registers in VMEM too. The exception
  // is a reshape that reads on from the end of one row into the next, which shows as a quotient or
  // a remainder in the last coordinate.
  auto is_plain = [](const Index::Term& term) { return term.atom->IsLeaf(); };
  if (!graph::LayoutOf(type).tiled_dims.empty() && !wanted.counts.empty() &&
      llvm::all_of(point[wanted.view.dims.back().coordinate].terms(), is_plain)) {
    wanted.padded.back() = llvm::alignTo(wanted.padded.back(), kLanes);
  }
  const int64_t size = graph::BoundedProduct(wanted.padded),
                bytes = size * graph::ElementBytes(type.getElementType());
  if (bytes > most_bytes) return std::nullopt;
  Usage& usage = kernel_.usage();
  if (most_bytes < INT64_MAX)
    usage.largest_window_bytes = std::max(usage.largest_window_bytes, bytes);

  // Accesses that need the same box of the same buffer share a window.
  auto found = llvm::find_if(windows_, [&](const Window& other) {
    return other.buffer == buffer && other.view == wanted.view && other.start == wanted.start &&
           other.counts == wanted.counts && other.padded == wanted.padded;
  });
  Window& window = found != windows_.end() ? *found : windows_.emplace_back(std::move(wanted));
  if (!window.memory.value) {
    Open(window);
    if (use != Use::kUpdate && window.period == 1) usage.streamed_bytes += bytes;
  }
  Point inner;
  for (const View::Dim& dim : window.view.dims) inner.push_back(point[dim.coordinate]);
  // The start is subtracted after linearizing, not before, so that the quotients and remainders of
  // a reshape can still cancel.
  const Index offset = Linearize(inner, window.padded) - Linearize(window.start, window.padded);
  return Place{window.memory, window.slot * size, offset, size};
}

// Allocates the window, starts its first fetches, and makes each step wait for its slot.
void Pipeline::Open(Window& window) {
  MODELC_ASSERT(block_ && "a window is opened within a step");
  const DType dtype = DTypeOf(kernel_.TypeOfBuffer(window.buffer).getElementType());
  window.memory = builder_.Allocate(dtype, graph::BoundedProduct(window.padded) * window.slots);
  window.semaphore = builder_.NewSemaphores(window.slots);
  const bool reads = window.use == Use::kRead || window.use == Use::kResident;
  if (reads) {
    // If the start depends on more than the step's position, it depends on data that the kernel has
    // to load first. Otherwise the fetches can go at the very start of the kernel.
    auto is_data = [&](const Atom* atom) { return !llvm::is_contained(position_, Index(atom)); };
    const bool follows_data = llvm::any_of(
        window.start, [&](const Index& index) { return index.Hull(is_data).second > 1; });
    for (int64_t slot = 0; slot < window.slots; ++slot) {
      const KernelBuilder::Hoist hoist(builder_, builder_.entry());
      if (!follows_data) builder_.ops().setInsertionPoint(kernel_.start(slot));
      Move(window, Direction::in_, builder_.Integer(slot * window.period));
    }
  }

  // The wait for a window that never moves goes before the loop, since code that reads it may be
  // hoisted there too. Any other is waited for in each step.
  const KernelBuilder::Hoist hoist(
      builder_, reads && window.period == grid_.Steps() ? builder_.entry() : block_);
  if (window.slots > 1) {
    auto [found, is_new] = slots_.try_emplace(window.period);
    if (is_new) found->second = indices_.BindPosition(SlotOf(window, step_), window.slots);
    window.slot = found->second;
  }
  // An update may read what an earlier step wrote, so it cannot be fetched ahead.
  if (window.use == Use::kUpdate) {
    builder_.When(Equal(step_ % window.period, 0), [&] { Move(window, Direction::in_, step_); });
  }
  builder_.Wait(indices_.Emit(window.slot + window.semaphore));
}

// Starts the DMA between the window's place in `step` and its slot for that step.
void Pipeline::Move(const Window& window, Direction direction, Val step) {
  // The window's start is in terms of the position of the step that was entered, not of this one.
  const Point position = PositionOf(step);
  auto at_step = [&](const Atom* atom) {
    const auto* found = llvm::find(position_, Index(atom));
    return found == position_.end() ? Index(atom) : position[found - position_.begin()];
  };
  llvm::SmallVector<mlir::Value> starts;
  graph::Shape sizes;
  llvm::SmallVector<mlir::Attribute> digits;
  for (auto [start, dim] : llvm::zip(window.start, window.view.dims)) {
    starts.push_back(indices_.Emit(start.Substitute(at_step)).value);
    sizes.push_back(dim.size);
    digits.push_back(builder_.ops().getDenseI64ArrayAttr(dim.digits));
  }
  const Val slot = SlotOf(window, step), semaphore = slot + window.semaphore;
  builder_.Do<DmaOp>(window.memory.value, semaphore.value,
                     (slot * graph::BoundedProduct(window.padded)).value, starts, direction,
                     window.buffer, sizes, builder_.ops().getArrayAttr(digits), window.counts,
                     graph::RowMajorStrides(window.padded));
}

void Pipeline::Leave(Val step) {
  for (const Window& window : windows_) {
    // Whether this is the last step of a period.
    auto ends_period = [&] { return Equal((step + 1) % window.period, 0); };
    if (window.use == Use::kWrite) {
      Move(window, Direction::out_, step);
    } else if (window.use == Use::kUpdate) {
      builder_.When(ends_period(), [&] {
        Move(window, Direction::out_, step);
        builder_.Wait(step.Like(window.semaphore));
      });
    } else if (window.slots * window.period < grid_.Steps()) {
      // The first fetches did not cover all steps. The slot that is now free is next needed once
      // the other one, if there is one, has had its period.
      const Val next = step + (1 + (window.slots - 1) * window.period);
      const Val remains = next < grid_.Steps();
      builder_.When(window.period == 1 ? remains : remains & ends_period(),
                    [&] { Move(window, Direction::in_, next); });
    }
  }
}

void Pipeline::Finish() {
  for (const Window& window : windows_) {
    if (window.use != Use::kWrite) continue;
    for (int64_t slot = 0; slot < window.slots; ++slot) {
      builder_.Wait(builder_.Integer(window.semaphore + slot));
    }
  }
}

}  // namespace modelc::tpu
