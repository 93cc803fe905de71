// The attributes that say how a window slides over the spatial dimensions of an image.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_WINDOWS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_WINDOWS_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

// Strides, dilations and explicit pads, checked.
std::optional<graph::Sliding> ReadSliding(Node& node, ShapeRef window);

// How a window slides, if its padding may depend on open sizes, as that of auto_pad does.
struct PaddedSliding {
  // An op's own padding is fixed, so this adds the open part of it to `x`.
  Value Padded(Expr x, Value filler) const;
  // With the fixed part.
  graph::Sliding fixed() const;

  Shape strides, dilations;
  Sizes low, high;  // Like the others, for the last dimensions.
};

// The same over input 0, with auto_pad applied.
std::optional<PaddedSliding> ReadPaddedSliding(Node& node, ShapeRef window);

inline std::string AutoPad(Node& node) {
  return node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// From its first element to its last.
int64_t SpanOf(ShapeRef window, const auto& sliding, size_t dim) {
  return (window[dim] - 1) * sliding.dilations[dim] + 1;
}

// The window of weights whose first two dimensions are channels. kernel_shape must agree with it.
std::optional<Shape> WindowOfWeights(Node& node, Value weights);

// Beside auto_pad, which gave `automatic`, the attribute pads has to be the same or all zeros.
void CheckPadsAgree(Node& node, SizesRef automatic);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_WINDOWS_H_
