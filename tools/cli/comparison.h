// Compares a computed tensor with the one that it should be.

#ifndef MODELC_TOOLS_CLI_COMPARISON_H_
#define MODELC_TOOLS_CLI_COMPARISON_H_

#include <optional>
#include <string>

#include "compiler/host_tensor.h"
#include "compiler/target.h"
#include "mlir/IR/Operation.h"

namespace modelc::cli {

struct Comparison {
  // The largest error, as a share of the largest finite element that was wanted.
  double error = 0;
  // The worst element, if any is off by more than the tolerance.
  std::optional<std::string> mismatch;
};

// For the results of the ops within `root`, on this target.
double ToleranceOf(mlir::Operation* root, const Target& target);

// Integers, infinities and NaN must match exactly.
Comparison Compare(const HostTensor& got, const HostTensor& wanted, double tolerance);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_COMPARISON_H_
