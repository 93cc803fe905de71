#include "backends/cuda/codegen/control_emitter.h"

#include "compiler/codegen/control_emitter.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/assertion.h"
#include "dialects/graph/layout.h"
#include "runtime/device.h"

namespace modelc::cuda {
namespace {

using Place = ControlEmitter::Place;

constexpr Capacity kCapacity = {.register_elements = 4 * kBlockThreads,
                                .near_bytes_each = 16 << 10,
                                .near_bytes = 32 << 10,
                                .near_alignment = 128};

// For one of a thread's elements of an element-wise part. A tensor in registers is an array of the
// thread's own, which has that element at `slot`.
class OwnElement : public PointerElements {
 public:
  OwnElement(Function& function, const KernelMemory& memory, ControlEmitter::Places operands,
             int64_t slot)
      : PointerElements(function.indices(), memory, 1),
        function_(function),
        memory_(memory),
        operands_(operands),
        slot_(slot) {}

 private:
  Pointer InRegisters(const Place& place, Pointer array) {
    return function_.indices().Advance(array, place.count == 1 ? 0 : slot_);
  }

  Val Load(const Access& argument) override {
    const Place& place = *operands_[mlir::cast<mlir::BlockArgument>(argument.value).getArgNumber()];
    if (place.level != Level::kRegister) return PointerElements::Load(argument);
    return function_.builder().Load(InRegisters(place, memory_.Of(argument.value)));
  }

  void Store(size_t result, const Index& offset, Val value) override {
    Builder& builder = function_.builder();
    const Place& place = *operands_[memory_.arguments.size() + result];
    if (place.level == Level::kRegister)
      return builder.Store(InRegisters(place, memory_.results[result]), value);
    if (place.count > 1) return PointerElements::Store(result, offset, value);
    // Every thread has computed the scalar, perhaps from what it replaces.
    builder.Barrier();
    builder.When(function_.IsBelow(function_.thread(), 1),
                 [&] { PointerElements::Store(result, offset, value); });
  }

  Function& function_;
  const KernelMemory& memory_;
  ControlEmitter::Places operands_;
  int64_t slot_;
};

class Emitter : public ControlEmitter {
 public:
  Emitter(plan::KernelOp op, Kernel& kernel, Function& function, Settings settings)
      : ControlEmitter(op, function.builder(), kCapacity),
        kernel_(kernel),
        function_(function),
        builder_(function.builder()),
        settings_(std::move(settings)) {
    settings_.gpu.multiprocessors = 1;
  }

 private:
  void Allocate(const Place& place) override {
    allocated_[&place] =
        place.level == Level::kNear
            ? builder_.Generic(function_.ReserveShared(place.dtype, place.count))
            : builder_.Scratch(place.dtype, llvm::divideCeil(place.count, kBlockThreads));
  }

  Val Read(const Place& place) override {
    const Val value = builder_.Load(AddressOf(place));
    if (place.level != Level::kRegister) builder_.Barrier();
    return value;
  }

  void Write(const Place& place, Val value) override { builder_.Store(AddressOf(place), value); }

  void Run(plan::KernelOp part, Places operands) override {
    if (!WorksInRegisters(part, capacity())) return RunBlocks(part, operands);
    RunElements(part.getBlock(), operands);
    const size_t inputs = part.getBlock().getNumArguments();
    const bool meets_others = llvm::any_of(llvm::enumerate(operands), [&](const auto& operand) {
      const Place& place = *operand.value();
      return place.level != Level::kRegister && (place.is_written || operand.index() >= inputs);
    });
    if (meets_others) builder_.Barrier();
  }

  Pointer AddressOf(const Place& place) {
    if (place.level != Level::kMemory) return allocated_.at(&place);
    if (place.written_to == scratch_buffer()) return function_.Scratch(place.dtype, place.offset);
    const KernelMemory& memory = function_.memory();
    return place.written_to < memory.arguments.size()
               ? memory.arguments[place.written_to]
               : memory.results[place.written_to - memory.arguments.size()];
  }

  void RunElements(mlir::Block& body, Places operands) {
    const KernelMemory memory(
        body, [&](size_t slot, DType) { return AddressOf(*operands[slot]); },
        function_.memory().status, kStatusOk);
    const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(body));
    const LoopRun run = LoopRun::Over(graph::IterationOrder(domain), graph::SizesOf(domain));
    Point point(domain.getRank());
    if (run.size == 1) return OwnElement(function_, memory, operands, 0).Finish(point);
    for (int64_t slot = 0; slot * kBlockThreads < run.size.fixed(); ++slot) {
      function_.IfBelow(function_.thread() + slot * kBlockThreads, run.size, [&](const Index& own) {
        PlaceRun(run, own, graph::SizesOf(domain), point);
        OwnElement(function_, memory, operands, slot).Finish(point);
      });
    }
  }

  void RunBlocks(plan::KernelOp part, Places operands) {
    Kernel own(kernel_, part.getBlock(), function_.SharedMark());
    Chooser best(part.getContext(), /*pins=*/nullptr);
    std::visit([&](const auto& schedule) { cuda::Emit(own, schedule); },
               ChooseSchedule(part, settings_, best));
    auto pointers =
        llvm::map_to_vector(operands, [&](const Place* place) { return AddressOf(*place); });
    if (own.scratch_bytes() != 0)
      pointers.push_back(function_.Scratch(DType::kU8, ClaimScratch(own.scratch_bytes().fixed())));
    pointers.push_back(function_.memory().status);
    const Vals parameters = llvm::map_to_vector<2>(pointers, [&](const Pointer& pointer) {
      return Val{&builder_, pointer.address, DType::kU64};
    });
    for (Function& stage : own.functions()) {
      MODELC_ASSERT(stage.threads() == kBlockThreads && "every thread reaches a part's barriers");
      builder_.For(builder_.Integer(0, DType::kI32),
                   builder_.Emit(stage.launched_blocks(), DType::kI32), {},
                   [&](Val block, const Vals& none) {
                     function_.Inline(stage, parameters, block);
                     builder_.Barrier();
                     return none;
                   });
    }
  }

  Kernel& kernel_;
  Function& function_;
  Builder& builder_;
  Settings settings_;
  llvm::DenseMap<const Place*, Pointer> allocated_;
};

}  // namespace

void EmitControl(Kernel& kernel, plan::KernelOp op, const Settings& settings) {
  // The function needs its parameter for scratch memory before the size of that is known.
  kernel.NeedScratch(kAlignment);
  Function& function = kernel.AddFunction(/*blocks=*/1);
  function.builder().ExpectResidentBlocks(1);
  Emitter emitter(op, kernel, function, settings);
  emitter.Emit();
  kernel.NeedScratch(std::max(emitter.scratch_bytes(), kAlignment));
}

}  // namespace modelc::cuda
