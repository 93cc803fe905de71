#include "backends/cpu/codegen/integer_products.h"

#include "compiler/codegen/kernel_builder.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace modelc::cpu {
namespace {

// The same bits, in lanes of another size.
Val Regroup(Val a, DType dtype) {
  KernelBuilder& builder = *a.builder;
  const mlir::Type type =
      RegisterType(builder.context(), dtype, a.lanes() * SizeOf(a.dtype) / SizeOf(dtype));
  return {&builder, mlir::LLVM::BitcastOp::create(builder.ops(), builder.location(), type, a.value),
          dtype};
}

Val Call(llvm::StringRef intrinsic, Val like, mlir::ValueRange operands) {
  KernelBuilder& builder = *like.builder;
  like.value =
      mlir::LLVM::CallIntrinsicOp::create(builder.ops(), builder.location(), like.value.getType(),
                                          builder.ops().getStringAttr(intrinsic), operands)
          .getResult(0);
  return like;
}

// The same value, through an empty piece of assembly. LLVM would otherwise reassociate the sums of
// an unrolled loop, and spill them.
Val Opaque(Val a) {
  mlir::OpBuilder& ops = a.builder->ops();
  const mlir::NamedAttribute text[] = {{"asm_string", ops.getStringAttr("")},
                                       {"constraints", ops.getStringAttr("=v,0")}};
  a.value = mlir::LLVM::InlineAsmOp::create(ops, a.builder->location(),
                                            mlir::TypeRange(a.value.getType()),
                                            mlir::ValueRange(a.value), text)
                .getRes();
  return a;
}

// Element k of those that each 32-bit lane holds, as i32.
Val ElementOfLanes(Val words, DType dtype, int k) {
  const int bits = 8 * static_cast<int>(SizeOf(dtype));
  const Val top =
      Cast(words << (32 - bits * (k + 1)), IsUnsigned(dtype) ? DType::kU32 : DType::kI32);
  return Cast(top >> (32 - bits), DType::kI32);
}

// The same for one register.
Val AddInRegister(Val sums, Val row, Val columns, const Description& cpu) {
  const Val word = Regroup(row, DType::kI32);
  if (row.dtype == DType::kI16) columns = Cast(columns, DType::kI16);
  if (cpu.spells_out_products) {
    for (int k = 0; k < row.lanes(); ++k) {
      sums = sums + ElementOfLanes(word, row.dtype, k) *
                        ElementOfLanes(Regroup(columns, DType::kI32), columns.dtype, k);
    }
    return sums;
  }
  row = Regroup(Splat(word, sums.lanes()), row.dtype);
  const bool is_wide = cpu.vector_bytes == 64;
  if (row.dtype == DType::kU8) {
    return Call(is_wide ? "llvm.x86.avx512.vpdpbusd.512" : "llvm.x86.avx512.vpdpbusd.256", sums,
                {sums.value, row.value, columns.value});
  }
  return Opaque(sums + Call(is_wide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd",
                            sums, {row.value, columns.value}));
}

}  // namespace

Val AddProducts(Val sums, Val row, Val columns, const Description& cpu) {
  const int lanes = cpu.LoopLanes(sizeof(int32_t)), step = row.lanes(), width = sums.lanes();
  const int whole = static_cast<int>(llvm::alignTo(width, lanes));
  sums = Extend(sums, whole, sums.Like(0));
  columns = Extend(columns, whole * step, columns.Like(0));
  std::optional<Val> joined;
  for (int first = 0; first < whole; first += lanes) {
    const Val part = AddInRegister(LanesOf(sums, first, lanes), row,
                                   LanesOf(columns, first * step, lanes * step), cpu);
    joined = joined ? Shuffle(*joined, Extend(part, first, part.Like(0)),
                              llvm::to_vector(llvm::seq(first + lanes)))
                    : part;
  }
  return LanesOf(*joined, 0, width);
}

}  // namespace modelc::cpu
