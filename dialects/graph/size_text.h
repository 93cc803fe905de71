// Open sizes in the text of the IR.
//
// MLIR prints an open size as the large integer that encodes it, which means nothing to a reader or
// to another process. Dumps and tests write `$(2*batch + 1)` in its place, as in
// `tensor<$(batch)x384xf32>`. An expression has integers, symbols, `+`, `-`, `*`, brackets, `div`,
// `min` and `max`. A computed symbol has a number, as in `count#1`.

#ifndef MODELC_DIALECTS_GRAPH_SIZE_TEXT_H_
#define MODELC_DIALECTS_GRAPH_SIZE_TEXT_H_

#include <string>

#include "dialects/graph/size.h"
#include "llvm/ADT/StringRef.h"

namespace modelc {

std::string SpellOutSizes(llvm::StringRef text);

// The reverse. A symbol gets the default bounds and typical value, except that a `batch` is
// typically 1. What is no expression stays as it is, for MLIR's parser to report.
std::string EncodeSizes(llvm::StringRef text);

}  // namespace modelc

#endif  // MODELC_DIALECTS_GRAPH_SIZE_TEXT_H_
