// Holds an import to the limits on ops. Calls and unrolled loops multiply those that a file lists.

#ifndef MODELC_COMPILER_FRONTEND_OP_BUDGET_H_
#define MODELC_COMPILER_FRONTEND_OP_BUDGET_H_

#include <string>

#include "dialects/limits.h"
#include "mlir/IR/Builders.h"

namespace modelc {

// While it lives, it counts the primitives that the builder makes.
class OpBudget : private mlir::OpBuilder::Listener {
 public:
  explicit OpBudget(mlir::OpBuilder& builder) : builder_(builder), outer_(builder.getListener()) {
    builder.setListener(this);
  }
  OpBudget(const OpBudget&) = delete;
  ~OpBudget() override { builder_.setListener(outer_); }

  // Whether there is room for this many more of the model's ops.
  bool Has(int64_t ops) const {
    return ops_ + ops <= limits::kOps && primitives_ <= limits::kPrimitives;
  }
  bool TakeOne() {
    ++ops_;
    return Has(0);
  }

  // What modelc does not support, once there is no room.
  static std::string Excess() {
    return "more than " + std::to_string(limits::kOps) + " ops, or " +
           std::to_string(limits::kPrimitives) +
           " primitives, with calls inlined and loops unrolled";
  }

 private:
  void notifyOperationInserted(mlir::Operation* op, mlir::OpBuilder::InsertPoint from) override {
    ++primitives_;
    if (outer_) outer_->notifyOperationInserted(op, from);
  }

  mlir::OpBuilder& builder_;
  Listener* outer_;
  int64_t ops_ = 0, primitives_ = 0;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_OP_BUDGET_H_
