#include "backends/cpu/codegen/size_arguments.h"

#include "dialects/graph/symbols.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace modelc::cpu {

SizeArguments::SizeArguments(plan::KernelOp op, KernelBuilder& builder)
    : symbols_(graph::SymbolsUsedBy(op)),
      buffers_(op.getBlock().getNumArguments() + op.getYielded().size()) {
  if (symbols_.empty()) return;
  first_slot_ = builder.Integer(buffers_);
  const Pointer slots = builder.PointerParameter(0, DType::kI64);
  for (auto [number, symbol] : llvm::enumerate(symbols_))
    builder.BindSymbol(symbol, builder.Load(builder.Advance(slots, first_slot_ + number)));
}

void SizeArguments::LeaveSlotForScratch() {
  if (symbols_.empty()) return;
  first_slot_.value.getDefiningOp<mlir::LLVM::ConstantOp>().setValueAttr(
      first_slot_.builder->ops().getI64IntegerAttr(buffers_ + 1));
}

}  // namespace modelc::cpu
