// Holds the subgraphs that are imported only to learn what they would give.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_DRAFTS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_DRAFTS_H_

#include "mlir/IR/Block.h"

namespace modelc::onnx {

// The model's function outlives the drafts, so it must use none of their values. If it does,
// through a failed import or a fault, it is left with null operands. The verifier reports those,
// whereas pointers to freed values would corrupt the heap once their users are erased.
class Drafts {
 public:
  ~Drafts() { block_.dropAllDefinedValueUses(); }

  mlir::Block& block() { return block_; }

 private:
  mlir::Block block_;
};

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_DRAFTS_H_
