// Small dots and convolutions with their dimensions in any order, and depths of any remainder.

#ifndef MODELC_TESTS_DIFFERENTIAL_RANDOM_CONTRACTION_H_
#define MODELC_TESTS_DIFFERENTIAL_RANDOM_CONTRACTION_H_

#include "dialects/graph/builder.h"
#include "tests/differential/random_tensors.h"

namespace modelc {

// Makes an operand whose rows or columns lie along `dim`, which an image does not have. It should
// be a constant in that share of the cases.
using MakeOperand =
    llvm::function_ref<mlir::Value(graph::ShapeRef shape, int64_t dim, double constant_share)>;

mlir::Value RandomContraction(RandomTensors& random, graph::Builder& builder, MakeOperand operand);

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_RANDOM_CONTRACTION_H_
