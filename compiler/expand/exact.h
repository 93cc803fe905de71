// Functions that exist to be exact where their plain formulas would round.

#ifndef MODELC_COMPILER_EXPAND_EXACT_H_
#define MODELC_COMPILER_EXPAND_EXACT_H_

#include "compiler/expand/expr.h"

namespace modelc::expand {

// For f32 and f64. They are exact at the powers of two.
Expr Exp2(Expr x);
Expr Log2(Expr x);

// a * b + c, rounded once.
Expr FusedMultiplyAdd(Expr a, Expr b, Expr c);

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_EXACT_H_
