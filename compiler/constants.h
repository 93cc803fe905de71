// Moves types and tensors between the IR and the host.

#ifndef MODELC_COMPILER_CONSTANTS_H_
#define MODELC_COMPILER_CONSTANTS_H_

#include <optional>

#include "compiler/host_tensor.h"
#include "dialects/graph/layout.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace modelc {

DType DTypeOf(mlir::Type element);
inline DType DTypeOf(mlir::Value value) { return DTypeOf(graph::ElementOf(value)); }
mlir::Type ElementType(mlir::MLIRContext* context, DType dtype);

TensorSpec SpecOf(mlir::Type tensor);
mlir::RankedTensorType TensorType(mlir::MLIRContext* context, const TensorSpec& spec);

// A large tensor becomes a resource blob that shares its memory.
mlir::ElementsAttr ToAttribute(mlir::MLIRContext* context, const HostTensor& tensor);
// Such a blob, whatever its size. It equals no other attribute.
mlir::DenseResourceElementsAttr ToResource(mlir::MLIRContext* context, const HostTensor& tensor);

// The result may point into the attribute's context. A blob without data gives nothing.
// If the attribute is a named weight, or is made of one, that weight can no longer be replaced.
std::optional<HostTensor> ToTensor(mlir::ElementsAttr attribute);
// The same, for a caller that makes nothing of the values unless it tells weight_ledger.h.
std::optional<HostTensor> PeekTensor(mlir::ElementsAttr attribute);

// A view of the physical array, with each dimension padded to whole tiles and then split in two.
struct TiledView {
  explicit TiledView(mlir::RankedTensorType type);

  std::vector<int64_t> padded;
  graph::Shape padded_strides;
  graph::Shape strides;  // Of each physical dimension, in the padded row-major array.
};

// From row-major to the physical shape of `type`, with zeros as padding, and back.
HostTensor Pack(const HostTensor& logical, mlir::RankedTensorType type);
HostTensor Unpack(const HostTensor& physical, mlir::RankedTensorType type);

// The element of a constant whose elements are all alike, as a scalar.
std::optional<HostTensor> SplatOf(mlir::Value value);

// Whether every element is this number. -0 and +0 differ.
bool IsSplatOf(mlir::Value value, double number);

}  // namespace modelc

#endif  // MODELC_COMPILER_CONSTANTS_H_
