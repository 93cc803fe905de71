// The math library: vectorisable functions of f32 and f64, over their whole range, that call
// nothing. tests/differential/math_test.cc states and checks each error bound.

#ifndef MODELC_COMPILER_CODEGEN_MATH_H_
#define MODELC_COMPILER_CODEGEN_MATH_H_

#include "compiler/codegen/val.h"

namespace modelc::math {

Val Exp(Val x);
// For softmax: e^x where x is not positive. What would be subnormal is 0.
Val ExpOfNegative(Val x);
Val Expm1(Val x);
Val Log(Val x);
Val Log1p(Val x);
Val Pow(Val x, Val y);
Val Tanh(Val x);
Val Logistic(Val x);
Val Erf(Val x);
Val Sin(Val x);
Val Cos(Val x);
// Exact, as C's fmod.
Val Remainder(Val x, Val y);

}  // namespace modelc::math

#endif  // MODELC_COMPILER_CODEGEN_MATH_H_
