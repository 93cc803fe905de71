// Donations that the user asks for, of a model whose file does not.

#ifndef MODELC_COMPILER_DONATION_H_
#define MODELC_COMPILER_DONATION_H_

#include <string>

#include "absl/status/status.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace modelc {

// Lets the output of this name take over the memory of the input of this name.
absl::Status Donate(mlir::func::FuncOp function, const std::string& input,
                    const std::string& output);

}  // namespace modelc

#endif  // MODELC_COMPILER_DONATION_H_
