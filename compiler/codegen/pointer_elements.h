// The element emitter for devices that reach their buffers through pointers, with vectors along one
// dimension.

#ifndef MODELC_COMPILER_CODEGEN_POINTER_ELEMENTS_H_
#define MODELC_COMPILER_CODEGEN_POINTER_ELEMENTS_H_

#include "compiler/codegen/element_emitter.h"

namespace modelc {

// The memory of a fusion's body.
struct KernelMemory {
  // A launch passes the arguments and then the results, and `buffer` gives each by its number.
  KernelMemory(mlir::Block& body, llvm::function_ref<Pointer(size_t, DType)> buffer, Pointer status,
               uint32_t failure);

  Pointer Of(mlir::Value argument) const {
    return arguments[mlir::cast<mlir::BlockArgument>(argument).getArgNumber()];
  }

  mlir::Block* body;
  llvm::SmallVector<Pointer> arguments, results;
  Pointer status;
  uint32_t failure;  // What a failed assertion stores there.
};

class PointerElements : public ElementEmitter {
 public:
  PointerElements(IndexEmitter& indices, const KernelMemory& memory, int native_lanes)
      : ElementEmitter(indices), indices_(indices), memory_(memory), native_lanes_(native_lanes) {}

  // Does what the body does at one point of its domain: stores its results, or checks its
  // assertion.
  void Finish(PointRef point);
  // The same, given the elements of the fusion's dominant op at one of its own points.
  void FinishEpilogue(mlir::Operation* source, PointRef point, const Vals& computed);
  // Combines a scatter's updates at `point` with what its results hold. A lane that does not fit
  // writes back what it read, so no other lane may have its place.
  void Apply(graph::ScatterOp scatter, PointRef point, const Update& update);

 protected:
  Vals Compute(mlir::Operation* op, PointRef point) override;
  Val Load(const Access& argument) override;
  Vals Reduce(graph::ReduceOp reduce, PointRef point) override;
  virtual void Store(size_t result, const Index& offset, Val value);
  // Their count is a power of two.
  static Vals CombineLanes(mlir::Region& combiner, Vals sums, int lanes);

 private:
  IndexEmitter& indices_;
  const KernelMemory& memory_;
  int native_lanes_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_POINTER_ELEMENTS_H_
