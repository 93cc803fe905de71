// Finds the fusions that an emitter of one kind of reduction can take.

#ifndef MODELC_COMPILER_INDEXING_SOLE_REDUCTION_H_
#define MODELC_COMPILER_INDEXING_SOLE_REDUCTION_H_

#include <optional>
#include <utility>

#include "compiler/indexing/access.h"

namespace modelc {

// The body's only reduction, if the rest can be its epilogue, and its dimension that is then minor.
std::optional<std::pair<mlir::Operation*, int64_t>> SoleReduction(mlir::Block& body);

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_SOLE_REDUCTION_H_
