// A tensor as a constant times powers of other tensors, whatever the order of its multiplications.
//
// Dropout spells one thing as `select(keep, p / 0.9, 0)` or as `p * mask * 1.11`, and the gradient
// of a softmax has many spellings. As monomials, they can be compared and divided.

#ifndef MODELC_COMPILER_PASSES_ATTENTION_MONOMIAL_H_
#define MODELC_COMPILER_PASSES_ATTENTION_MONOMIAL_H_

#include "compiler/passes/attention/labels.h"

namespace modelc::attention {

struct Monomial {
  struct Factor {
    // A condition stands for 1 where it is true, or where it is false, and for 0 elsewhere.
    enum class Kind { kNumber, kIfTrue, kIfFalse };

    Access base;  // Behind moves and conversions between floats.
    Kind kind = Kind::kNumber;
    int exponent = 1;
  };

  // `access` is a labelled float.
  static Monomial Of(const Access& access);

  // Of a factor that is a number. It is 0 if there is no such factor.
  int ExponentOf(const Access& base) const;

  void MultiplyBy(const Factor& factor);
  void DivideBy(const Monomial& divisor);

  bool IsOne() const { return coefficient == 1 && factors.empty(); }

  // In f32, with one dimension for each of `variables`. No condition may have a negative exponent.
  mlir::Value Build(graph::Builder& builder, PointRef variables) const;

  double coefficient = 1;
  llvm::SmallVector<Factor> factors;  // Distinct, and none with an exponent of 0.
};

}  // namespace modelc::attention

#endif  // MODELC_COMPILER_PASSES_ATTENTION_MONOMIAL_H_
