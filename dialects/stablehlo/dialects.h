// The dialects of a StableHLO program: stablehlo, chlo, sdy and, in portable bytecode, vhlo.
//
// They are only ever read, so they have no class for each op. Every form of a program parses to
// generic ops with builtin types and attributes, under the names of the StableHLO specification:
//
//   an enumeration's case    a string, such as "GT"
//   dimension numbers        a dictionary, or attributes of their own
//   a token's type           none
//   a mesh or a sharding     a dictionary, as sdy.h shows
//   anything unknown         unit
//
// The importer checks each op as it expands it.

#ifndef MODELC_DIALECTS_STABLEHLO_DIALECTS_H_
#define MODELC_DIALECTS_STABLEHLO_DIALECTS_H_

#include <string>
#include <string_view>

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace modelc::stablehlo {

// Whether the bytes look like MLIR, as text or as bytecode.
bool IsProgram(std::string_view bytes);

// Gives null after a diagnostic. The result does not point into `bytes`.
mlir::OwningOpRef<mlir::ModuleOp> Parse(std::string_view bytes, mlir::MLIRContext* context);

// "add" for stablehlo.add and vhlo.add_v1, and "call" for func.call. Other dialects keep their
// prefix, and so does a vhlo op whose version is unknown.
llvm::StringRef CanonicalName(mlir::Operation* op);

// Wherever the op's form keeps them. Dimension numbers, a dot's algorithm, a channel's handle and a
// result's accuracy give their fields. Bytecode's placeholders for absent attributes are left out.
llvm::SmallVector<mlir::NamedAttribute> AttributesOf(mlir::Operation* op);

// One of those, or null.
mlir::Attribute FindAttribute(mlir::Operation* op, llvm::StringRef name);

}  // namespace modelc::stablehlo

#endif  // MODELC_DIALECTS_STABLEHLO_DIALECTS_H_
