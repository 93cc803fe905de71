// ONNX's Loop.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_LOOP_H_
#define MODELC_COMPILER_FRONTEND_ONNX_LOOP_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

Values Loop(Node& node);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_LOOP_H_
