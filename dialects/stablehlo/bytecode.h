// The bytecode of the input dialects. The codes and orders here are StableHLO's portable format.

#ifndef MODELC_DIALECTS_STABLEHLO_BYTECODE_H_
#define MODELC_DIALECTS_STABLEHLO_BYTECODE_H_

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeReaderConfig.h"

namespace modelc::stablehlo {

class VhloBytecode : public mlir::BytecodeDialectInterface {
 public:
  explicit VhloBytecode(mlir::Dialect* dialect) : BytecodeDialectInterface(dialect) {}

  mlir::Attribute readAttribute(mlir::DialectBytecodeReader& reader) const override;
  mlir::Type readType(mlir::DialectBytecodeReader& reader) const override;
};

// Reads any attribute as unit.
class IgnoredBytecode : public mlir::BytecodeDialectInterface {
 public:
  explicit IgnoredBytecode(mlir::Dialect* dialect) : BytecodeDialectInterface(dialect) {}

  mlir::Attribute readAttribute(mlir::DialectBytecodeReader& reader) const override;
};

// MLIR builds its own numbers, tensors and types from whatever fields it finds, so this has those
// read here instead.
void GuardBuiltins(mlir::BytecodeReaderConfig& config);

// Bytecode stores an op's attributes without their names, so each op that has any is registered.
// Generic text cannot give such an op its properties, so this waits until there is bytecode.
void RegisterBytecodeOps(mlir::MLIRContext* context);

// An entry has to be read to its end, which shows only as an error.
void SkipRest(mlir::DialectBytecodeReader& reader);

}  // namespace modelc::stablehlo

#endif  // MODELC_DIALECTS_STABLEHLO_BYTECODE_H_
