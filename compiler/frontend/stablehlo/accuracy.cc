#include "compiler/frontend/stablehlo/accuracy.h"

#include <cmath>

#include "dialects/stablehlo/dialects.h"

namespace modelc::stablehlo {
namespace {

// A function's largest relative error on any target, in epsilons of f32 or f64. The math library's
// bounds are those of docs/numerics.md, and an expansion's follow from the ops that it is made of.
struct Bound {
  StringRef op;
  double epsilons;
  bool stays_within_one = false;  // Then the bound is an absolute one too.
};

constexpr Bound kBounds[] = {
    {"cbrt", 2},
    {"cosine", 2, true},
    {"exp2", 4},
    {"exponential", 1.5},
    {"exponential_minus_one", 2},
    {"log", 1.5},
    {"log2", 4},
    {"log_plus_one", 2},
    {"logistic", 3, true},
    {"rsqrt", 1},
    {"sine", 2, true},
    {"sqrt", 0.5},
    {"tan", 4.5},
    {"tanh", 3, true},
};

double Epsilon(DType dtype) {
  const int fraction_bits = dtype == DType::kBF16  ? 7
                            : dtype == DType::kF16 ? 10
                            : dtype == DType::kF32 ? 23
                                                   : 52;
  return std::ldexp(1.0, -fraction_bits);
}

}  // namespace

bool NeedsF64ForAccuracy(Op& op) {
  const double atol = op.Float("atol", 0), rtol = op.Float("rtol", 0);
  const int64_t ulps = op.Int("ulps", 0);
  const StringRef mode = op.Choice("mode", {"DEFAULT", "HIGHEST", "TOLERANCE"}, "DEFAULT");
  if (mode != "TOLERANCE" && atol == 0 && rtol == 0 && ulps == 0) return false;

  const Tensor x = op.Operand(0);
  const Bound* bound =
      llvm::find_if(kBounds, [&](const Bound& row) { return row.op == CanonicalName(op.source); });
  if (bound == std::end(kBounds) || x.is_complex() || !x.re.is_float()) {
    op.Unsupported("a tolerance as its result_accuracy, for operands of this type");
    return false;
  }
  const DType given = x.re.dtype();
  const double allowed =
      std::max({rtol, ulps * Epsilon(given), bound->stays_within_one ? atol : 0});
  auto error_in = [&](DType working) {
    return bound->epsilons * Epsilon(working) + (working == given ? 0 : Epsilon(given) / 2);
  };
  if (error_in(given == DType::kF64 ? DType::kF64 : DType::kF32) <= allowed) return false;
  if (error_in(DType::kF64) > allowed) {
    const auto met = static_cast<int64_t>(std::ceil(error_in(DType::kF64) / Epsilon(given)));
    op.Unsupported("so tight a result_accuracy: it can meet ulps = " + llvm::Twine(met));
  }
  return true;
}

}  // namespace modelc::stablehlo
