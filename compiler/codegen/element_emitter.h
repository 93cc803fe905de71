// Computes any value of a fusion at any point, by asking its operands for the points that it needs.
//
// Each (value, point) is computed once, in the outermost loop that its point allows. That alone
// turns softmax into three passes over a row: a point of the maximum has no column, so its loop
// lands before the loop over columns.

#ifndef MODELC_COMPILER_CODEGEN_ELEMENT_EMITTER_H_
#define MODELC_COMPILER_CODEGEN_ELEMENT_EMITTER_H_

#include <unordered_map>

#include "compiler/codegen/index_emitter.h"
#include "compiler/indexing/access.h"

namespace modelc {

class ElementEmitter {
 public:
  // Where a scatter puts an update. The place is in range even if the update does not fit.
  struct Update {
    Point place;
    Val fits;
  };

  // No code moves out of the current block.
  explicit ElementEmitter(IndexEmitter& indices)
      : indices_(indices), builder_(indices.builder()), floor_(builder_.block()) {}
  virtual ~ElementEmitter() = default;

  // The result is a scalar if it is the same in every lane.
  Val Evaluate(mlir::Value value, PointRef point);
  // At least `lanes` wide.
  Vals EvaluateAll(mlir::ValueRange values, PointRef point, int lanes);
  Update PlaceUpdate(graph::ScatterOp scatter, PointRef point);
  // Whether position `a` of a row comes before `b`. Ties go by position, and so do positions beyond
  // the row's end. It gives the opposite for `b` and `a`, whatever the comparator answers.
  Val Precedes(graph::SortOp sort, PointRef row, Val a, Val b);

  // Supplies a value that the caller has computed: at one point, or wherever it is asked for.
  void Provide(const Access& access, Val value) { known_[access] = value; }
  void ProvideEverywhere(mlir::Value tensor, Val value) { provided_[tensor] = value; }

 protected:
  // Each device has its own way to reach the body's arguments, and to combine across lanes.
  virtual Val Load(const Access& argument) = 0;
  virtual Vals Reduce(graph::ReduceOp reduce, PointRef point) = 0;
  virtual Vals Compute(mlir::Operation* op, PointRef point);

 private:
  Vals Compute(graph::PadOp pad, PointRef point);
  Vals Compute(graph::ConcatOp concat, PointRef point);
  Vals Compute(graph::GatherOp gather, PointRef point);
  Vals Compute(graph::ReduceWindowOp reduce, PointRef point);
  Vals Compute(graph::ConvOp conv, PointRef point);
  // A variable that lives where `start` does, so that what depends on it alone moves out there.
  Index BindStart(Val start, Size choices);

  IndexEmitter& indices_;
  KernelBuilder& builder_;
  mlir::Block* floor_;
  std::unordered_map<Access, Val, AccessHash> known_;
  llvm::DenseMap<mlir::Value, Val> provided_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_ELEMENT_EMITTER_H_
