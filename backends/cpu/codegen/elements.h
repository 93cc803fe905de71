// The element emitter on a CPU, where arguments are pointers and vectors lie along one dimension.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_ELEMENTS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_ELEMENTS_H_

#include "compiler/codegen/element_emitter.h"

namespace modelc::cpu {

class Elements : public ElementEmitter {
 public:
  // `arguments` holds the memory of the body's arguments.
  Elements(IndexEmitter& indices, llvm::ArrayRef<Pointer> arguments, int native_lanes)
      : ElementEmitter(indices),
        indices_(indices),
        arguments_(arguments),
        native_lanes_(native_lanes) {}

 private:
  Val Load(const Access& argument) override;
  Vals Reduce(graph::ReduceOp reduce, PointRef point) override;

  IndexEmitter& indices_;
  llvm::ArrayRef<Pointer> arguments_;
  int native_lanes_;
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_ELEMENTS_H_
