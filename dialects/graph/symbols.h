// Which symbols an op needs, and which it gives their values.
//
// Types name their symbols, but no operand leads to the op that defines one. So whatever moves an
// op must keep it after the definers of the symbols that it uses.

#ifndef MODELC_DIALECTS_GRAPH_SYMBOLS_H_
#define MODELC_DIALECTS_GRAPH_SYMBOLS_H_

#include "dialects/graph/ops.h"

namespace modelc::graph {

// For a number that the program computes. It is `like` with a number of its own.
Size FreshSymbol(mlir::MLIRContext* context, Symbol like);

// Whether the size has such a symbol, so that the inputs' shapes do not decide it.
bool IsComputed(Size size);

// Those that have new values after the op: of a graph.define_size, of the state of a graph.while
// that changes its size, and of the results of a graph.case whose branches differ.
Sizes SymbolsDefinedBy(mlir::Operation* op);

// Those in the op's types and attributes and within its regions, except what it or they define.
// They are in the order in which they first appear.
Sizes SymbolsUsedBy(mlir::Operation* op);

// Visits each open size in the op's own types and attributes, and in its regions' arguments.
void ForEachOpenSize(mlir::Operation* op, llvm::function_ref<void(Size)> visit);
// Whether there is any in it, or within its regions.
bool HasOpenSizes(mlir::Operation* op);

// Whether a value of type `from` can become state or a result of type `to`: wherever they differ,
// `to` has a computed symbol.
bool MayTakeOn(mlir::Type to, mlir::Type from);

// Changes the op's own types and attributes, and its regions' arguments, but no ops within those.
void ReplaceSizes(mlir::Operation* op, llvm::function_ref<Size(Size open)> replace);

}  // namespace modelc::graph

#endif  // MODELC_DIALECTS_GRAPH_SYMBOLS_H_
