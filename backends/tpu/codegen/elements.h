// The element emitter on a TPU, where arguments come through VMEM and vectors have two axes.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_ELEMENTS_H_
#define MODELC_BACKENDS_TPU_CODEGEN_ELEMENTS_H_

#include "backends/tpu/codegen/memory.h"
#include "compiler/codegen/element_emitter.h"

namespace modelc::tpu {

class Elements : public ElementEmitter {
 public:
  Elements(Kernel& kernel, Pipeline& pipeline)
      : ElementEmitter(kernel.indices()),
        kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        grid_(pipeline.grid()),
        memory_(kernel, pipeline) {}

  Memory& memory() { return memory_; }

  // Does what the body does at one point of the grid: stores its results, or checks its assertion.
  void Finish(PointRef point, Memory::PointMap to_domain = nullptr);

 private:
  Val Load(const Access& argument) override;
  Vals Reduce(graph::ReduceOp reduce, PointRef point) override;
  Vals Compute(mlir::Operation* op, PointRef point) override;

  Vals CombineAlong(Axis axis, mlir::Region& combiner, Vals sums);
  Val MultiplyIntegers(mlir::Operation* op, PointRef point);

  Kernel& kernel_;
  Builder& builder_;
  Indices& indices_;
  const Grid& grid_;
  Memory memory_;
};

// How many vectors cover the grid.
int64_t VectorsIn(const Grid& grid);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_ELEMENTS_H_
