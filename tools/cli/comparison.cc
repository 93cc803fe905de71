#include "tools/cli/comparison.h"

#include <cmath>

#include "absl/strings/str_format.h"

namespace modelc::cli {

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
