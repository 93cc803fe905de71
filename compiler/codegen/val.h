// Values inside a kernel, with C++ operators that emit instructions.
//
// A Val is a scalar or a vector. Where the two meet, the scalar is repeated, so code written once
// serves both. A C++ number or a Size takes the type of the Val beside it. Operations mean what
// they do in C: arithmetic.h builds the graph dialect's semantics on them.

#ifndef MODELC_COMPILER_CODEGEN_VAL_H_
#define MODELC_COMPILER_CODEGEN_VAL_H_

#include <concepts>
#include <cstdint>

#include "dialects/graph/size.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "mlir/IR/Value.h"
#include "runtime/tensor_spec.h"

namespace modelc {

class KernelBuilder;

template <typename T>
concept Number = std::integral<T> || std::floating_point<T> || std::same_as<T, Size>;

// f16 and bf16 are held as their bits, and can only be moved and selected.
struct Val {
  int lanes() const;
  int bits() const { return dtype == DType::kBool ? 1 : 8 * static_cast<int>(SizeOf(dtype)); }

  // A scalar constant of this type.
  Val Like(std::integral auto number) const { return LikeInteger(static_cast<int64_t>(number)); }
  Val Like(double number) const;
  Val Like(Size size) const;
  Val LikeInteger(int64_t number) const;

  KernelBuilder* builder = nullptr;
  mlir::Value value;
  DType dtype = DType::kF32;
};

using Vals = llvm::SmallVector<Val, 2>;

mlir::Type RegisterType(mlir::MLIRContext* context, DType dtype, int lanes);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MODELC_BINARY(name)                                     \
  Val name(Val a, Val b);                                       \
  Val name(Val a, Number auto b) { return name(a, a.Like(b)); } \
  Val name(Number auto a, Val b) { return name(b.Like(a), b); }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
MODELC_BINARY(operator+) MODELC_BINARY(operator-) MODELC_BINARY(operator*)
MODELC_BINARY(operator/) MODELC_BINARY(operator%)
MODELC_BINARY(operator&) MODELC_BINARY(operator|) MODELC_BINARY(operator^)
MODELC_BINARY(operator<<) MODELC_BINARY(operator>>)
MODELC_BINARY(operator<) MODELC_BINARY(operator<=) MODELC_BINARY(operator>) MODELC_BINARY(operator>=)
// Not operators, so that containers of Vals cannot be compared by accident.
MODELC_BINARY(Equal) MODELC_BINARY(NotEqual)
// NaN wins, and -0 < +0.
MODELC_BINARY(Min) MODELC_BINARY(Max)
#undef MODELC_BINARY

Val operator-(Val a);
// clang-format on
Val operator~(Val a);

Val Select(Val condition, Val yes, Val no);
Val Select(Val condition, Number auto yes, Val no) { return Select(condition, no.Like(yes), no); }
Val Select(Val condition, Val yes, Number auto no) { return Select(condition, yes, yes.Like(no)); }

// a·b + c. Floats round once.
Val Fma(Val a, Val b, Val c);
Val Abs(Val a);
Val Sqrt(Val a);
Val Floor(Val a);
Val Ceil(Val a);
Val Trunc(Val a);
Val RoundEven(Val a);
Val CopySign(Val magnitude, Val sign);
inline Val IsNan(Val a) { return NotEqual(a, a); }

// As C's cast. A float must be in the range of an integer type.
Val Cast(Val a, DType dtype);
Val Bitcast(Val a, DType dtype);
// Between f16 and f32.
Val ExtendHalf(Val half);
Val RoundToHalf(Val single);

// Repeats a scalar. A vector stays as it is.
Val Splat(Val a, int lanes);
// Picks lanes of `a` followed by `b`, which are vectors of one width. One pick gives a scalar.
Val Shuffle(Val a, Val b, llvm::ArrayRef<int> picks);
Val LanesOf(Val a, int first, int count);
// Appends lanes that hold the scalar `filler`.
Val Extend(Val a, int lanes, Val filler);
Val FromLanes(llvm::ArrayRef<Val> scalars);
// Whether any lane of a bool is true.
Val Any(Val a);

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_VAL_H_
