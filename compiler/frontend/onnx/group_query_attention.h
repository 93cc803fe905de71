// ONNX Runtime's GroupQueryAttention: one step of a decoder, which adds its tokens to a KV cache
// and attends to that.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_GROUP_QUERY_ATTENTION_H_
#define MODELC_COMPILER_FRONTEND_ONNX_GROUP_QUERY_ATTENTION_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

Values GroupQueryAttention(Node& node);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_GROUP_QUERY_ATTENTION_H_
