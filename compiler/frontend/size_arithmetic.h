// What the graph's element-wise ops give when their operands are sizes.
//
// Exporters also compute sizes in floats, as in ceil(height / 32.0) * 32.0. Such a float is held as
// a fraction, and is taken to be exact, which it is while its numerator is below 2^24. A fraction
// that passes this at ordinary sizes, such as samples * 22050.0 / 16000.0, is not followed.

#ifndef MODELC_COMPILER_FRONTEND_SIZE_ARITHMETIC_H_
#define MODELC_COMPILER_FRONTEND_SIZE_ARITHMETIC_H_

#include <optional>

#include "dialects/graph/ops.h"

namespace modelc {

// An integer, a bool as 0 or 1, or a float.
struct Fraction {
  // Only a float with few binary digits has one.
  static std::optional<Fraction> Of(double number);

  // If not, the float has been rounded, but to no other side of any integer.
  bool is_exact() const { return llvm::isPowerOf2_64(denominator); }

  Size numerator;
  int64_t denominator = 1;
};

// Integer division truncates, so JAX writes `//` and `%` as a select that corrects its result. Op
// by op, algebra would not show that to be the plain quotient or remainder that it is.
struct FloorDivision {
  static std::optional<FloorDivision> Match(mlir::Operation* op);

  mlir::Value dividend, divisor;
  bool gives_remainder;
};

// One element of the op's result, if sizes can express it. It may throw SizeError. `is_count` says
// whether a size is known never to be negative.
std::optional<Fraction> ApplyToSizes(mlir::Operation* op, llvm::ArrayRef<Fraction> operands,
                                     llvm::function_ref<bool(Size)> is_count);

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_SIZE_ARITHMETIC_H_
