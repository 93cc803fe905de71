#include "tools/cli/comparison.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "compiler/indexing/access.h"
#include "compiler/indexing/accuracy.h"

namespace modelc::cli {

// A result is only as exact as the narrowest float on its way.
double ToleranceOf(mlir::Operation* root, const Target& target) {
  const std::string precision = target.precision();
  double tolerance = 1e-9;
  root->walk([&](graph::Primitive op) {
    const mlir::Type element = graph::ElementOf(op->getResult(0));
    const bool may_round = element.isF32() && IsContraction(op) && !AsksForHighest(op);
    const bool is_bf16 = element.isBF16() || (may_round && precision == "bf16");
    // tf32 has the significand of f16.
    const bool asks_for_tf32 = element.isF32() && AccuracyOf(op) == Accuracy::kTf32;
    const bool is_f16 = element.isF16() || (may_round && precision == "tf32") ||
                        (asks_for_tf32 && target.name() == "cuda");
    tolerance = std::max(tolerance, is_bf16 ? 5e-2 : is_f16 ? 1e-2 : element.isF32() ? 1e-3 : 0);
  });
  return tolerance;
}

Comparison Compare(const HostTensor& got, const HostTensor& wanted, double tolerance) {
  if (got.shape() != wanted.shape()) {
    return {.error = INFINITY,
            .mismatch = absl::StrFormat("it is %s, but should be %s", got.spec().ToString(),
                                        wanted.spec().ToString())};
  }
  const int64_t count = wanted.count(), width = SizeOf(wanted.dtype());
  double scale = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(wanted.DoubleAt(i))) scale = std::max(scale, std::fabs(wanted.DoubleAt(i)));
  }
  Comparison result;
  int64_t worst = 0, wrong = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double a = got.DoubleAt(i), b = wanted.DoubleAt(i);
    double error = got.bytes().substr(i * width, width) == wanted.bytes().substr(i * width, width)
                       ? 0
                       : INFINITY;
    if (IsFloat(wanted.dtype()) && std::isfinite(a) && std::isfinite(b))
      error = a == b ? 0 : std::fabs(a - b) / scale;
    if (std::isnan(a) && std::isnan(b)) error = 0;
    if (error > tolerance) ++wrong;
    if (error > result.error) {
      result.error = error;
      worst = i;
    }
  }
  if (wrong > 0) {
    result.mismatch =
        absl::StrFormat("%d of %d elements differ; element %d is %.9g, but should be %.9g", wrong,
                        count, worst, got.DoubleAt(worst), wanted.DoubleAt(worst));
  }
  return result;
}

}  // namespace modelc::cli
