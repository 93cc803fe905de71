// A tensor in HBM as DMA addresses it: by coordinates, each of which is a few strided digits.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_VIEW_H_
#define MODELC_BACKENDS_TPU_CODEGEN_VIEW_H_

#include <optional>

#include "compiler/indexing/index.h"
#include "dialects/graph/types.h"

namespace modelc::tpu {

struct View {
  struct Dim {
    bool operator==(const Dim&) const = default;

    int64_t coordinate;  // Its number in a point.
    int64_t size;
    graph::Shape digits;  // Divisor, modulus and stride of each.
  };

  // By the tensor's own dimensions, or by the offset alone.
  static View Of(mlir::RankedTensorType type);
  static View Flat(mlir::RankedTensorType type);
  // By other coordinates, if each one's part in the offset is such digits.
  static std::optional<View> Of(graph::ShapeRef sizes,
                                llvm::function_ref<Index(PointRef)> offset_of);

  bool operator==(const View&) const = default;

  llvm::SmallVector<Dim, 4> dims;  // From major to minor.
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_VIEW_H_
