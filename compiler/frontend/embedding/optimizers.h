// Applies a table's optimizer to some of its rows, in place.

#ifndef MODELC_COMPILER_FRONTEND_EMBEDDING_OPTIMIZERS_H_
#define MODELC_COMPILER_FRONTEND_EMBEDDING_OPTIMIZERS_H_

#include "compiler/expand/expr.h"
#include "compiler/frontend/embedding/config.h"

namespace modelc::embedding {

using expand::Expr;
using Values = graph::Builder::Values;

// Builds a user's function, given as StableHLO text, on these arguments.
using CallFunction = Values (*)(graph::Builder&, std::string_view function, mlir::ValueRange);

// The rows of a matrix at `ids` of any shape, which are clamped.
Expr RowsAt(Expr matrix, Expr ids);

// Combines a row of each of `updates` into its matrix, for each of `ids` that is not negative.
Values CombineAt(mlir::ValueRange matrices, mlir::ValueRange updates, Expr ids,
                 graph::Builder::Combine combine);

// Gives the new `state`, which is as StateOf lists it. No id that is not negative occurs twice.
Values Optimise(const Table& table, mlir::ValueRange state, Expr ids, Expr gradients, Expr step,
                CallFunction call);

}  // namespace modelc::embedding

#endif  // MODELC_COMPILER_FRONTEND_EMBEDDING_OPTIMIZERS_H_
