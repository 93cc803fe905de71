// Lets a product of two dequantised tensors sum their integers.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_CONTRACTION_H_
#define MODELC_COMPILER_FRONTEND_ONNX_CONTRACTION_H_

#include "compiler/frontend/onnx/common.h"

namespace modelc::onnx {

// `product` of inputs 0 and 1, which sums `depth` terms. It carries dimension `weights_dim` of the
// second to `result_dim`, which may count from the end.
inline Expr Contract(Node& node, Size depth, int64_t weights_dim, int64_t result_dim,
                     llvm::function_ref<Value(Value, Value)> product) {
  constexpr int64_t kMaxExactDepth = INT32_MAX / (255 * 255);
  const std::optional<Quantised> a = node.ItemAt(0).quantised, b = node.ItemAt(1).quantised;
  if (!a || !b || depth.most() > kMaxExactDepth || RankOf(a->scale) > 0 ||
      (RankOf(b->scale) > 0 && b->dim != weights_dim)) {
    return node.Wrap(product(node.Input(0), node.Input(1)));
  }
  const Expr sums = node.Wrap(product(a->integers, b->integers)).To(DType::kF32);
  const Expr scale = As(node.Wrap(a->scale), sums) * As(node.Wrap(b->scale), sums);
  return As(sums * Along(scale, sums, result_dim < 0 ? result_dim + sums.rank() : result_dim),
            node.Input(0));
}

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_CONTRACTION_H_
