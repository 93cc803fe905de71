// Turns a configuration of embedding tables into one of its programs.
//
// All programs have the same ports, so that they can be variants of one artifact. Those that a
// program does not use have no elements.

#ifndef MODELC_COMPILER_FRONTEND_EMBEDDING_IMPORTER_H_
#define MODELC_COMPILER_FRONTEND_EMBEDDING_IMPORTER_H_

#include <string_view>

#include "compiler/frontend/options.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace modelc::embedding {

inline constexpr std::string_view kLookUp = "lookup", kUpdate = "update",
                                  kInitialise = "initialise";

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(std::string_view text,
                                                         std::string_view program,
                                                         const ImportOptions& options,
                                                         mlir::MLIRContext* context);

}  // namespace modelc::embedding

#endif  // MODELC_COMPILER_FRONTEND_EMBEDDING_IMPORTER_H_
