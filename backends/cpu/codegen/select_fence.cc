#include "backends/cpu/codegen/select_fence.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace modelc::cpu {
namespace {

bool IsBitLogic(llvm::Value* value) {
  while (auto* cast = llvm::dyn_cast<llvm::BitCastInst>(value)) value = cast->getOperand(0);
  if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(value))
    return call->getIntrinsicID() == llvm::Intrinsic::copysign;
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  return instruction != nullptr && instruction->isBitwiseLogicOp();
}

}  // namespace

void KeepSelectsFromBitLogic(llvm::Function& function) {
  for (llvm::Instruction& select : llvm::instructions(function)) {
    llvm::Type* type = select.getType();
    const unsigned bits = type->getScalarSizeInBits();
    if (!llvm::isa<llvm::SelectInst>(select) || !type->isVectorTy() || (bits != 32 && bits != 64))
      continue;
    llvm::IRBuilder<> builder(&select);
    llvm::Type* floats =
        type->getWithNewType(bits == 32 ? builder.getFloatTy() : builder.getDoubleTy());
    for (llvm::Use& choice : llvm::drop_begin(select.operands())) {
      if (!IsBitLogic(choice)) continue;
      llvm::Value* fenced =
          builder.CreateArithmeticFence(builder.CreateBitCast(choice, floats), floats);
      choice.set(builder.CreateBitCast(fenced, type));
    }
  }
}

}  // namespace modelc::cpu
