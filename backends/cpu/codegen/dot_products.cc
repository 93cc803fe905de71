#include "backends/cpu/codegen/dot_products.h"

#include "backends/cpu/codegen/vectors.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "compiler/indexing/contraction.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace modelc::cpu {
namespace {

using Family = Description::Family;

// The same bits, in lanes of another size.
Val Regroup(Val a, DType dtype) {
  KernelBuilder& builder = *a.builder;
  const mlir::Type type =
      RegisterType(builder.context(), dtype, a.lanes() * SizeOf(a.dtype) / SizeOf(dtype));
  return {&builder, mlir::LLVM::BitcastOp::create(builder.ops(), builder.location(), type, a.value),
          dtype};
}

// A Val holds bf16 as integers, which LLVM's intrinsics do not take.
mlir::Value AsOperand(Val a) {
  if (a.dtype != DType::kBF16) return a.value;
  mlir::OpBuilder& ops = a.builder->ops();
  return mlir::LLVM::BitcastOp::create(
      ops, a.builder->location(), mlir::VectorType::get(a.lanes(), ops.getBF16Type()), a.value);
}

Val Call(llvm::StringRef intrinsic, Val like, const Vals& operands) {
  return like.builder->Intrinsic(intrinsic, llvm::map_to_vector(operands, AsOperand), like.dtype,
                                 like.lanes());
}

// LLVM would otherwise reassociate the sums of an unrolled loop, or on AArch64 reorder them, and
// spill them.
Val KeptSum(Val a, Family family) {
  return Opaque(a, family == Family::kX86 ? 'v' : 'w', /*keeps_order=*/family == Family::kAarch64);
}

// Element k of each `step` neighbours.
Val EveryNth(Val a, int step, int k) {
  return Shuffle(a, a, llvm::map_to_vector(llvm::seq(a.lanes() / step), [&](int lane) {
                   return lane * step + k;
                 }));
}

Val SpellOut(Val sums, Val row, Val columns) {
  for (int k = 0; k < row.lanes(); ++k) {
    sums = Fma(Convert(LanesOf(row, k, 1), sums.dtype),
               Convert(EveryNth(columns, row.lanes(), k), sums.dtype), sums);
  }
  return sums;
}

// `row` in each 32-bit lane of `sums`.
Val Repeat(Val row, Val sums) {
  return Regroup(Splat(Regroup(row, DType::kI32), sums.lanes()), row.dtype);
}

Val AddOnX86(Val sums, Val row, Val columns, const Description& cpu) {
  const bool is_wide = cpu.vector_bytes == 64;
  row = Repeat(row, sums);
  if (row.dtype == DType::kBF16)
    return Call("llvm.x86.avx512bf16.dpbf16ps.512", sums, {sums, row, columns});
  if (row.dtype == DType::kU8 && !cpu.byte_dots.empty()) {
    return Call(is_wide ? "llvm.x86.avx512.vpdpbusd.512" : "llvm.x86.avx512.vpdpbusd.256", sums,
                {sums, row, columns});
  }
  if (row.dtype == DType::kU8) {
    row = Call(is_wide ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw",
               Regroup(row, DType::kI16), {row, columns});
    columns = Splat(row.Like(1), row.lanes());
  }
  return KeptSum(sums + Call(is_wide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd",
                             sums, {row, Cast(columns, DType::kI16)}),
                 Family::kX86);
}

Val AddOnAarch64(Val sums, Val row, Val columns) {
  return Call(row.dtype == DType::kBF16 ? "llvm.aarch64.neon.bfdot" : "llvm.aarch64.neon.usdot",
              sums, {sums, Repeat(row, sums), columns});
}

// Plain NEON has no dot product, so the pairs are taken apart, for all registers at once.
Val AddWidened(Val sums, Val row, Val columns, int first) {
  const Val pairs = Regroup(columns, DType::kI16);
  for (const auto& [k, elements] : {std::pair(0, pairs << 8 >> 8), {1, pairs >> 8}}) {
    sums = sums + Cast(LanesOf(elements, first, sums.lanes()), DType::kI32) *
                      Cast(Splat(LanesOf(row, k, 1), sums.lanes()), DType::kI32);
  }
  return KeptSum(sums, Family::kAarch64);
}

// `sums` is one register, which begins at the column `first`.
Val AddInRegister(Val sums, Val row, Val columns, int first, const Description& cpu) {
  const Val own = LanesOf(columns, first * row.lanes(), sums.lanes() * row.lanes());
  if (cpu.spells_out_products) return SpellOut(sums, row, own);
  if (cpu.family == Family::kX86) return AddOnX86(sums, row, own, cpu);
  return row.dtype == DType::kI16 ? AddWidened(sums, row, columns, first)
                                  : AddOnAarch64(sums, row, own);
}

// The size of the dimension along which a contraction would step. 1 if it has no columns to pack.
Size SteppedSize(mlir::Operation* op) {
  auto dot = mlir::dyn_cast<graph::DotOp>(op);
  if (!dot) return graph::SizesOf(op->getOperand(1))[1];
  const SizesRef free = graph::SizesOf(dot).drop_front(dot.getLhsBatch().size());
  if (dot.getLhsContracting().empty() || graph::Product(free) == 1) return 1;
  return graph::SizesOf(dot.getLhs())[dot.getLhsContracting().back()];
}

}  // namespace

Val AddProducts(Val sums, Val row, Val columns, const Description& cpu) {
  const int lanes = cpu.LoopLanes(sizeof(int32_t)), step = row.lanes(), width = sums.lanes();
  const int whole = static_cast<int>(llvm::alignTo(width, lanes));
  sums = Extend(sums, whole, sums.Like(0));
  columns = Extend(columns, whole * step, columns.builder->Zero(columns.dtype));
  std::optional<Val> joined;
  for (int first = 0; first < whole; first += lanes) {
    const Val part = AddInRegister(LanesOf(sums, first, lanes), row, columns, first, cpu);
    joined = joined ? Shuffle(*joined, Extend(part, first, part.Like(0)),
                              llvm::to_vector(llvm::seq(first + lanes)))
                    : part;
  }
  return LanesOf(*joined, 0, width);
}

Pass TakeInPairs() {
  auto run = [](mlir::func::FuncOp function) {
    function.walk([](mlir::Operation* op) {
      if (IsContraction(op) && DTypeOf(op->getOperand(0)) == DType::kBF16 && !AsksForHighest(op) &&
          SteppedSize(op).IsMultipleOf(2)) {
        op->setAttr(kInPairsAttribute, mlir::UnitAttr::get(op->getContext()));
      }
    });
    return mlir::success();
  };
  return {"cpu-take-in-pairs", "Marks the contractions that use bf16 dot product instructions",
          run};
}

std::string FeatureFor(mlir::Operation* contraction, const Description& cpu) {
  if (DepthStep(contraction) == 1 || cpu.spells_out_products) return "";
  return graph::IsFloat(contraction->getResult(0)) ? cpu.bf16_dots : cpu.byte_dots;
}

}  // namespace modelc::cpu
