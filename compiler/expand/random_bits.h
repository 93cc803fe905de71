// The counter-based generators of Salmon and others, with their output arranged as XLA arranges it.

#ifndef MODELC_COMPILER_EXPAND_RANDOM_BITS_H_
#define MODELC_COMPILER_EXPAND_RANDOM_BITS_H_

#include <array>

#include "compiler/expand/expr.h"

namespace modelc::expand {

struct RandomBits {
  Expr state, bits;
};

// The two u32 words that Threefry gives for each u64 counter, with a u64 key.
std::array<Expr, 2> ThreefryBlock(Expr key, Expr counter);

// `state` is u64: a key, and then a counter. That has one word, or for Philox one or two. The
// arrangement of Threefry's narrow results depends on which sizes are even, so it throws SizeError
// if that is open.
RandomBits Threefry(Expr state, SizesRef shape, DType dtype);
RandomBits Philox(Expr state, SizesRef shape, DType dtype);

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_RANDOM_BITS_H_
