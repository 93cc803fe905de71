// The reference interpreter: each graph op as its definition reads. It shares no code with the
// emitters. It is the oracle of `modelc check` and of the tests, and it folds constants.
//
// Tensors are row-major here, whatever their layout in the IR. Floats are computed in f64 and then
// rounded, sums included.

#ifndef MODELC_COMPILER_INTERPRETER_INTERPRETER_H_
#define MODELC_COMPILER_INTERPRETER_INTERPRETER_H_

#include "compiler/host_tensor.h"
#include "mlir/IR/Operation.h"

namespace modelc::interpreter {

// These fail, with a diagnostic, if an assertion does not hold. Only Run takes loops and branches,
// and open sizes, whose symbols get their values from the arguments.
mlir::FailureOr<HostTensors> Evaluate(mlir::Operation* op, const HostTensors& operands);
mlir::FailureOr<HostTensors> Run(mlir::Block& block, HostTensors arguments, uint64_t seed = 0);

// As graph.convert does.
HostTensor Convert(const HostTensor& input, DType dtype);

}  // namespace modelc::interpreter

#endif  // MODELC_COMPILER_INTERPRETER_INTERPRETER_H_
