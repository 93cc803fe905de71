// Slice, whose starts and ends may be fixed, open sizes, or data.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_SLICE_H_
#define MODELC_COMPILER_FRONTEND_ONNX_SLICE_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

Values Slice(Node& node);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_SLICE_H_
