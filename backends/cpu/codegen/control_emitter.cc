#include "backends/cpu/codegen/control_emitter.h"

#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/control_emitter.h"
#include "compiler/passes/control/small_loops.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace modelc::cpu {
namespace {

namespace ir = mlir::LLVM;
using Parameter = KernelBuilder::Parameter;

constexpr int kBuffers = 0, kStatus = 3;
// Up to four of the widest vectors each. LLVM decides which of them stay in registers.
constexpr Capacity kCapacity = {
    .register_elements = 0, .near_bytes_each = 256, .near_bytes = 8192, .near_alignment = 64};
// For a larger part, a call costs next to nothing.
constexpr double kMostInlinedOperations = 4096;

class Emitter : public ControlEmitter {
 public:
  Emitter(plan::KernelOp op, KernelBuilder& builder, const Description& cpu)
      : ControlEmitter(op, builder, kCapacity),
        builder_(builder),
        cpu_(cpu),
        prefix_(op.getSymName().str() + ".") {}

 private:
  struct Callee {
    ir::LLVMFuncOp function;
    int64_t work_items;
    Sizes sizes;
    std::optional<int64_t> scratch_offset;
  };

  void Allocate(const Place& place) override {
    on_stack_[&place] = builder_.Scratch(place.dtype, place.count);
  }

  Val Read(const Place& place) override { return builder_.Load(AddressOf(place)); }
  void Write(const Place& place, Val value) override { builder_.Store(AddressOf(place), value); }

  void Run(plan::KernelOp part, Places operands) override {
    const Callee callee = CalleeFor(part);
    auto pointers =
        llvm::map_to_vector(operands, [&](const Place* place) { return AddressOf(*place); });
    if (callee.scratch_offset)
      pointers.push_back(InBuffer(scratch_buffer(), *callee.scratch_offset));
    const Pointer list =
        builder_.Scratch(DType::kU64, std::ssize(pointers) + std::ssize(callee.sizes));
    for (auto [slot, pointer] : llvm::enumerate(pointers)) {
      ir::StoreOp::create(builder_.ops(), builder_.location(), pointer.address,
                          builder_.Advance(list, builder_.Integer(slot)).address);
    }
    for (auto [number, size] : llvm::enumerate(callee.sizes)) {
      builder_.Store(builder_.Advance(list, builder_.Integer(pointers.size() + number)),
                     builder_.Emit(size, DType::kU64));
    }
    ir::CallOp::create(builder_.ops(), builder_.location(), callee.function,
                       mlir::ValueRange{list.address, builder_.Integer(0).value,
                                        builder_.Integer(callee.work_items).value,
                                        builder_.entry()->getArgument(kStatus)});
  }

  // The addresses of the buffers are loaded once, outside all loops.
  Pointer InBuffer(unsigned buffer, int64_t offset) {
    const KernelBuilder::Hoist hoist(builder_, builder_.entry());
    const Pointer list = builder_.PointerParameter(kBuffers, DType::kU64);
    return builder_.Advance(builder_.LoadPointer(list, buffer, DType::kU8),
                            builder_.Integer(offset));
  }

  Pointer AddressOf(const Place& place) {
    if (place.level != Level::kMemory) return on_stack_.at(&place);
    return {InBuffer(place.written_to, place.offset).address, place.dtype};
  }

  Callee CalleeFor(plan::KernelOp part) {
    if (const auto found = callees_.find(part); found != callees_.end()) return found->second;
    Chooser best(part.getContext(), /*pins=*/nullptr);
    Schedule schedule = ChooseSchedule(part, cpu_, best);
    schedule.streamed_results.clear();  // The next turn reads them.
    Kernel kernel(part, /*index=*/0, cpu_, schedule);
    std::visit([&](const auto& method) { cpu::Emit(kernel, method); }, schedule.method);

    const Code::Kernel& launch = kernel.launch();
    Callee callee{Adopt(*kernel.builder().Finish(), part.getSymName()), launch.work_items.fixed(),
                  launch.sizes};
    if (launch.scratch_bytes != 0)
      callee.scratch_offset = ClaimScratch(launch.scratch_bytes.fixed());
    // Inlined, the arrays of several parts could together overflow the stack.
    callee.function.setAlwaysInline(OperationsIn(part) <= kMostInlinedOperations &&
                                    callee.function.getOps<ir::AllocaOp>().empty());
    return callees_[part] = callee;
  }

  // Moves a part's function and its tables to the kernel's module, under names of their own.
  ir::LLVMFuncOp Adopt(mlir::ModuleOp from, llvm::StringRef name) {
    auto renamed = [&](llvm::StringRef own) { return (prefix_ + name + "." + own).str(); };
    ir::LLVMFuncOp function = *from.getOps<ir::LLVMFuncOp>().begin();
    function.setLinkage(ir::Linkage::Private);
    function.walk(
        [&](ir::AddressOfOp address) { address.setGlobalName(renamed(address.getGlobalName())); });
    for (mlir::Operation& op : llvm::make_early_inc_range(*from.getBody())) {
      mlir::SymbolTable::setSymbolName(&op, renamed(mlir::SymbolTable::getSymbolName(&op)));
      op.moveBefore(builder_.entry()->getParentOp());
    }
    return function;
  }

  KernelBuilder& builder_;
  const Description& cpu_;
  std::string prefix_;
  llvm::DenseMap<const Place*, Pointer> on_stack_;
  llvm::DenseMap<mlir::Operation*, Callee> callees_;
};

}  // namespace

mlir::OwningOpRef<mlir::ModuleOp> EmitControl(plan::KernelOp op, const Description& cpu,
                                              Code::Kernel& described) {
  KernelBuilder builder(
      mlir::UnknownLoc::get(op.getContext()), op.getSymName(),
      {Parameter::kPointer, Parameter::kInteger, Parameter::kInteger, Parameter::kPointer});
  SizeArguments sizes(op, builder);
  Emitter emitter(op, builder, cpu);
  emitter.Emit();
  described.scratch_bytes = emitter.scratch_bytes();
  described.sizes = sizes.symbols();
  if (described.scratch_bytes != 0) sizes.LeaveSlotForScratch();
  return builder.Finish();
}

}  // namespace modelc::cpu
