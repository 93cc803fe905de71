// Convolutions whose input is dilated, as in a transposed convolution or the gradient of a strided
// one.

#ifndef MODELC_COMPILER_EXPAND_CONVOLUTION_H_
#define MODELC_COMPILER_EXPAND_CONVOLUTION_H_

#include "dialects/graph/builder.h"

namespace modelc::expand {

// As graph.conv, but with input_dilations[i] - 1 zeros between the input's elements, which are
// never multiplied. Every list has an entry for each spatial dimension. Strides and dilations are
// positive.
mlir::Value DilatedConv(graph::Builder& builder, mlir::Value input, mlir::Value kernel,
                        const graph::Sliding& sliding, graph::ShapeRef input_dilations,
                        int64_t groups, graph::Summing summing);

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_CONVOLUTION_H_
