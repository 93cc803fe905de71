#include "compiler/codegen/val.h"

#include "compiler/codegen/kernel_builder.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace modelc {
namespace {

namespace ir = mlir::LLVM;
using FloatTest = ir::FCmpPredicate;
using IntegerTest = ir::ICmpPredicate;

bool IsSigned(DType dtype) { return dtype >= DType::kI8 && dtype <= DType::kI64; }

// An op whose operands and result are all as wide as the widest operand.
template <typename Op>
Val Emit(DType dtype, Vals operands, llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
  int lanes = 1;
  for (const Val& operand : operands) lanes = std::max(lanes, operand.lanes());
  llvm::SmallVector<mlir::Value, 3> values;
  for (const Val& operand : operands) values.push_back(Splat(operand, lanes).value);
  KernelBuilder& builder = *operands[0].builder;
  mlir::OperationState state(builder.location(), Op::getOperationName(), values,
                             RegisterType(builder.context(), dtype, lanes), attributes);
  return {&builder, builder.ops().create(state)->getResult(0), dtype};
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
Val Arithmetic(Val a, Val b) {
  if (IsFloat(a.dtype)) return Emit<FloatOp>(a.dtype, {a, b});
  return IsSigned(a.dtype) ? Emit<SignedOp>(a.dtype, {a, b}) : Emit<UnsignedOp>(a.dtype, {a, b});
}

Val Compare(Val a, Val b, FloatTest floats, IntegerTest signeds, IntegerTest unsigneds) {
  mlir::MLIRContext* context = a.builder->context();
  if (IsFloat(a.dtype)) {
    return Emit<ir::FCmpOp>(DType::kBool, {a, b},
                            {{"predicate", ir::FCmpPredicateAttr::get(context, floats)}});
  }
  const IntegerTest test = IsSigned(a.dtype) ? signeds : unsigneds;
  return Emit<ir::ICmpOp>(DType::kBool, {a, b},
                          {{"predicate", ir::ICmpPredicateAttr::get(context, test)}});
}

template <typename Op, typename... Arguments>
mlir::Value Make(const Val& near, Arguments&&... arguments) {
  return Op::create(near.builder->ops(), near.builder->location(),
                    std::forward<Arguments>(arguments)...);
}

mlir::Type HalfType(const Val& like) {
  const mlir::Type half = like.builder->ops().getF16Type();
  return like.lanes() == 1 ? half : mlir::VectorType::get(like.lanes(), half);
}

Val Poison(const Val& like, int lanes) {
  const mlir::Type type = RegisterType(like.builder->context(), like.dtype, lanes);
  return {like.builder, Make<ir::PoisonOp>(like, type), like.dtype};
}

Val Insert(Val vector, Val scalar, int lane) {
  vector.value = Make<ir::InsertElementOp>(vector, vector.value, scalar.value,
                                           vector.builder->Integer(lane).value);
  return vector;
}

}  // namespace

mlir::Type RegisterType(mlir::MLIRContext* context, DType dtype, int lanes) {
  mlir::Type type = mlir::IntegerType::get(context, Val{.dtype = dtype}.bits());
  if (dtype == DType::kF32) type = mlir::Float32Type::get(context);
  if (dtype == DType::kF64) type = mlir::Float64Type::get(context);
  return lanes == 1 ? type : mlir::VectorType::get(lanes, type);
}

int Val::lanes() const {
  auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return vector ? static_cast<int>(vector.getNumElements()) : 1;
}

Val Val::Like(double number) const {
  return IsFloat(dtype) ? builder->Float(number, dtype) : Like(static_cast<int64_t>(number));
}

Val Val::Like(Size size) const {
  return size.is_fixed() ? LikeInteger(size.fixed()) : builder->Emit(size, dtype);
}

Val Val::LikeInteger(int64_t number) const {
  return IsFloat(dtype) ? builder->Float(number, dtype) : builder->Integer(number, dtype);
}

Val operator+(Val a, Val b) { return Arithmetic<ir::FAddOp, ir::AddOp>(a, b); }
Val operator-(Val a, Val b) { return Arithmetic<ir::FSubOp, ir::SubOp>(a, b); }
Val operator*(Val a, Val b) { return Arithmetic<ir::FMulOp, ir::MulOp>(a, b); }
Val operator/(Val a, Val b) { return Arithmetic<ir::FDivOp, ir::SDivOp, ir::UDivOp>(a, b); }
Val operator%(Val a, Val b) { return Arithmetic<ir::FRemOp, ir::SRemOp, ir::URemOp>(a, b); }
Val Min(Val a, Val b) { return Arithmetic<ir::MinimumOp, ir::SMinOp, ir::UMinOp>(a, b); }
Val Max(Val a, Val b) { return Arithmetic<ir::MaximumOp, ir::SMaxOp, ir::UMaxOp>(a, b); }
Val operator&(Val a, Val b) { return Emit<ir::AndOp>(a.dtype, {a, b}); }
Val operator|(Val a, Val b) { return Emit<ir::OrOp>(a.dtype, {a, b}); }
Val operator^(Val a, Val b) { return Emit<ir::XOrOp>(a.dtype, {a, b}); }
Val operator<<(Val a, Val b) { return Emit<ir::ShlOp>(a.dtype, {a, b}); }
Val operator>>(Val a, Val b) { return Arithmetic<ir::LShrOp, ir::AShrOp, ir::LShrOp>(a, b); }
Val operator-(Val a) { return IsFloat(a.dtype) ? Emit<ir::FNegOp>(a.dtype, {a}) : 0 - a; }
Val operator~(Val a) { return a ^ -1; }

Val operator<(Val a, Val b) {
  return Compare(a, b, FloatTest::olt, IntegerTest::slt, IntegerTest::ult);
}
Val operator<=(Val a, Val b) {
  return Compare(a, b, FloatTest::ole, IntegerTest::sle, IntegerTest::ule);
}
Val operator>(Val a, Val b) { return b < a; }
Val operator>=(Val a, Val b) { return b <= a; }
Val Equal(Val a, Val b) { return Compare(a, b, FloatTest::oeq, IntegerTest::eq, IntegerTest::eq); }
Val NotEqual(Val a, Val b) {
  return Compare(a, b, FloatTest::une, IntegerTest::ne, IntegerTest::ne);
}

Val Select(Val condition, Val yes, Val no) {
  return Emit<ir::SelectOp>(yes.dtype, {condition, yes, no});
}

Val Fma(Val a, Val b, Val c) {
  return IsFloat(a.dtype) ? Emit<ir::FMAOp>(a.dtype, {a, b, c}) : a * b + c;
}

Val Abs(Val a) { return IsFloat(a.dtype) ? Emit<ir::FAbsOp>(a.dtype, {a}) : Select(a < 0, -a, a); }
Val Sqrt(Val a) { return Emit<ir::SqrtOp>(a.dtype, {a}); }
Val Floor(Val a) { return Emit<ir::FFloorOp>(a.dtype, {a}); }
Val Ceil(Val a) { return Emit<ir::FCeilOp>(a.dtype, {a}); }
Val Trunc(Val a) { return Emit<ir::FTruncOp>(a.dtype, {a}); }
Val RoundEven(Val a) { return Emit<ir::RoundEvenOp>(a.dtype, {a}); }
Val CopySign(Val magnitude, Val sign) {
  return Emit<ir::CopySignOp>(sign.dtype, {magnitude, sign});
}

Val Cast(Val a, DType dtype) {
  const int from = a.bits(), to = Val{.dtype = dtype}.bits();
  if (IsFloat(a.dtype) != IsFloat(dtype)) {
    if (IsFloat(dtype)) {
      return IsSigned(a.dtype) ? Emit<ir::SIToFPOp>(dtype, {a}) : Emit<ir::UIToFPOp>(dtype, {a});
    }
    return IsSigned(dtype) ? Emit<ir::FPToSIOp>(dtype, {a}) : Emit<ir::FPToUIOp>(dtype, {a});
  }
  if (from == to) return {a.builder, a.value, dtype};
  if (IsFloat(dtype)) {
    return from < to ? Emit<ir::FPExtOp>(dtype, {a}) : Emit<ir::FPTruncOp>(dtype, {a});
  }
  if (from > to) return Emit<ir::TruncOp>(dtype, {a});
  return IsSigned(a.dtype) ? Emit<ir::SExtOp>(dtype, {a}) : Emit<ir::ZExtOp>(dtype, {a});
}

Val Bitcast(Val a, DType dtype) {
  const bool same = a.value.getType() == RegisterType(a.builder->context(), dtype, a.lanes());
  return same ? Val{a.builder, a.value, dtype} : Emit<ir::BitcastOp>(dtype, {a});
}

Val ExtendHalf(Val half) {
  half.value = Make<ir::BitcastOp>(half, HalfType(half), half.value);
  return Emit<ir::FPExtOp>(DType::kF32, {half});
}

Val RoundToHalf(Val single) {
  single.value = Make<ir::FPTruncOp>(single, HalfType(single), single.value);
  return Emit<ir::BitcastOp>(DType::kF16, {single});
}

Val Splat(Val a, int lanes) {
  if (a.lanes() > 1 || lanes == 1) return a;
  if (auto constant = a.value.getDefiningOp<ir::ConstantOp>()) {
    auto type = mlir::VectorType::get(lanes, a.value.getType());
    a.value =
        Make<ir::ConstantOp>(a, type, mlir::DenseElementsAttr::get(type, constant.getValue()));
    return a;
  }
  const Val poison = Poison(a, lanes);
  return Shuffle(Insert(poison, a, 0), poison, llvm::SmallVector<int>(lanes, 0));
}

Val Shuffle(Val a, Val b, llvm::ArrayRef<int> picks) {
  if (picks.size() > 1) {
    a.value = Make<ir::ShuffleVectorOp>(a, a.value, b.value, picks);
  } else {
    a.value = Make<ir::ExtractElementOp>(a, picks[0] < a.lanes() ? a.value : b.value,
                                         a.builder->Integer(picks[0] % a.lanes()).value);
  }
  return a;
}

Val LanesOf(Val a, int first, int count) {
  if (a.lanes() == 1 || a.lanes() == count) return a;
  return Shuffle(a, a, llvm::to_vector(llvm::seq(first, first + count)));
}

Val Extend(Val a, int lanes, Val filler) {
  if (a.lanes() == lanes) return a;
  if (a.lanes() == 1) return Insert(Splat(filler, lanes), a, 0);
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(std::min(lane, a.lanes()));
  return Shuffle(a, Splat(filler, a.lanes()), picks);
}

Val FromLanes(llvm::ArrayRef<Val> scalars) {
  if (scalars.size() == 1) return scalars[0];
  Val vector = Poison(scalars[0], scalars.size());
  for (auto [lane, scalar] : llvm::enumerate(scalars)) vector = Insert(vector, scalar, lane);
  return vector;
}

Val Any(Val a) {
  if (a.lanes() > 1) a.value = Make<ir::vector_reduce_or>(a, a.builder->ops().getI1Type(), a.value);
  return a;
}

}  // namespace modelc
