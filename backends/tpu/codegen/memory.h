// Loads and stores of a kernel's buffers, a vector at a time.
//
// They go through the pipeline's windows. Where a window would be too large, as for a few rows of
// a big table, each vector has a DMA of its own instead, which is waited for on the spot.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_MEMORY_H_
#define MODELC_BACKENDS_TPU_CODEGEN_MEMORY_H_

#include "backends/tpu/codegen/pipeline.h"

namespace modelc::tpu {

class Memory {
 public:
  // From a point of the grid to one of a result.
  using PointMap = llvm::function_ref<Point(PointRef)>;

  Memory(Kernel& kernel, Pipeline& pipeline)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        pipeline_(pipeline) {}

  // It is a scalar if the point is. `vectors` says how many the kernel wants of the buffer in all,
  // if those may be only a small part of it.
  Val Load(int64_t buffer, PointRef point, std::optional<int64_t> vectors = std::nullopt);
  // Stores the vector at a point of the grid.
  void Store(size_t result, PointRef point, Val value, PointMap to_result = nullptr);
  // Replaces the `valid` elements of the results at `point` with what `combine` makes of them.
  void Update(PointRef point, Val valid, int64_t vectors,
              llvm::function_ref<Vals(const Vals&)> combine);

  // For VMEM that an emitter keeps for itself too. A store may change invalid elements, but only if
  // they are regular.
  Val Load(const Place& place);
  void Store(const Place& place, Val value, std::optional<Val> valid = std::nullopt);

 private:
  std::optional<Place> Find(Pipeline::Use use, int64_t buffer, PointRef point,
                            std::optional<int64_t> vectors);
  Val Places(const Index& offset, std::optional<Val> valid);
  Val LoadDirectly(int64_t buffer, PointRef point);
  void StoreDirectly(int64_t buffer, PointRef point, Val value, std::optional<Val> valid);
  void MoveDirectly(Direction direction, int64_t buffer, const Index& offset,
                    std::optional<Val> valid);

  Kernel& kernel_;
  Builder& builder_;
  Indices& indices_;
  Pipeline& pipeline_;
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_MEMORY_H_
