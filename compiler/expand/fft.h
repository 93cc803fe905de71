// Makes graph.fft for the importers. fft_expansion.h takes it apart again for a target.

#ifndef MODELC_COMPILER_EXPAND_FFT_H_
#define MODELC_COMPILER_EXPAND_FFT_H_

#include "compiler/expand/complex.h"

namespace modelc::expand {

// Along one dimension of a tensor that is not empty. Only the others may be open. The inverse
// divides by the length.
Tensor Fft(const Tensor& x, int64_t dim);
Tensor InverseFft(const Tensor& x, int64_t dim);

// The first n/2 + 1 elements of the spectrum. It takes half the work if `x` is real.
Tensor HalfFft(const Tensor& x, int64_t dim);
// The real signal of `length` whose spectrum begins with `half`.
Expr InverseHalfFft(const Tensor& half, int64_t dim, int64_t length);

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_FFT_H_
