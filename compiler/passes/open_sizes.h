// What passes ask about open sizes.
//
// A pass weighs its choices at the typical sizes. But a batch is typically 1, and a choice that is
// free there may cost a great deal at 1,000. So a pass also looks at the *large* sizes, at which
// every symbol is well above its typical value.

#ifndef MODELC_COMPILER_PASSES_OPEN_SIZES_H_
#define MODELC_COMPILER_PASSES_OPEN_SIZES_H_

#include "dialects/graph/builder.h"

namespace modelc {

// Its value at the large sizes. A fixed size is itself.
int64_t LargeValueOf(Size size);
inline int64_t LargeCountOf(mlir::Value value) { return LargeValueOf(graph::ElementCount(value)); }

// How many times its typical value that is. It is at least 1.
double GrowthOf(Size size);

// Whether the op, or any within it, gives a symbol a value.
bool DefinesSizes(mlir::Operation* op);

// The size as a scalar of an integer type. It is a constant if the size is fixed.
mlir::Value SizeAs(graph::Builder& builder, Size size, mlir::Type element);

// Pads the end of `dim` to `size`, which the caller knows to be no less than it is. Builder::Pad
// would have to allow for an open amount being negative.
mlir::Value PadTo(graph::Builder& builder, mlir::Value input, mlir::Value value, int64_t dim,
                  Size size);

// Removes the definitions of the symbols that no op uses. With `ignores_requires`, a symbol that
// only requires use goes too, and so do they. That is safe only while each op has requires of its
// own: once x[:m][:5] has folded to x[:5], it relies on those of m. Gives whether it removed any.
bool EraseUnusedSizes(mlir::Block& block, bool ignores_requires);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_OPEN_SIZES_H_
