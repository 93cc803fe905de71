// What a caller needs to know of a StableHLO program even if it has compiled it before.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_OUTLINE_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_OUTLINE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mlir/IR/MLIRContext.h"

namespace modelc::stablehlo {

struct Outline {
  std::string name;
  // Of all that reaches an artifact. Places in source files do not, so it survives an edit above
  // the function, and a call from elsewhere.
  std::string digest;
  // The positions of the entry function's arguments and results that the importer drops.
  std::vector<uint32_t> token_inputs, token_outputs;
};

absl::StatusOr<Outline> OutlineOf(std::string_view bytes, mlir::MLIRContext* context);

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_OUTLINE_H_
