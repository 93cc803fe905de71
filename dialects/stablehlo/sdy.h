// Shardy's meshes and shardings, from text and from bytecode, as builtin attributes:
//
//   a mesh       {axes = [{name = "x", size = 2}, {name = "y", size = 4}], device_ids = []}
//   a sharding   {mesh = @mesh, dims = [["x", "y"], []], is_unreduced = false}
//
// A part of an axis is unit. The shardings of several values, and manual axes, are arrays.

#ifndef MODELC_DIALECTS_STABLEHLO_SDY_H_
#define MODELC_DIALECTS_STABLEHLO_SDY_H_

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/OpImplementation.h"

namespace modelc::stablehlo {

// What follows the word `kind` in an attribute, which is unit if that means nothing here.
mlir::ParseResult ParseSdyAttribute(mlir::AsmParser& parser, llvm::StringRef kind,
                                    mlir::Attribute& value);

class SdyBytecode : public mlir::BytecodeDialectInterface {
 public:
  explicit SdyBytecode(mlir::Dialect* dialect) : BytecodeDialectInterface(dialect) {}

  mlir::Attribute readAttribute(mlir::DialectBytecodeReader& reader) const override;
};

}  // namespace modelc::stablehlo

#endif  // MODELC_DIALECTS_STABLEHLO_SDY_H_
