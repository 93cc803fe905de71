// Rough times of ops and fusions, in the units of Costs. Open sizes count as their typical values.

#ifndef MODELC_COMPILER_PASSES_ESTIMATES_H_
#define MODELC_COMPILER_PASSES_ESTIMATES_H_

#include "compiler/target.h"

namespace modelc {

inline int64_t BytesOf(mlir::Value value) { return graph::TypicalBytes(graph::TypeOf(value)); }

// Of one more kernel whose work is spread over the device.
inline double CostOfLaunch(const Costs& costs) {
  return std::max(costs.per_launch, costs.per_wide_launch);
}

// Of computing each element of a primitive once, from operands that are at hand.
double CostOfArithmetic(mlir::Operation* op, const Costs& costs);

// Of its launch, its traffic with memory and its arithmetic together.
double CostOfFusion(graph::FusionOp fusion, const Costs& costs);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_ESTIMATES_H_
