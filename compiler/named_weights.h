// Makes the constants that weight_ledger.h follows: a model's named weights, and what only moves,
// rounds or packs their elements.

#ifndef MODELC_COMPILER_NAMED_WEIGHTS_H_
#define MODELC_COMPILER_NAMED_WEIGHTS_H_

#include <string>

#include "compiler/constants.h"

namespace modelc {

namespace format {
class WeightPlace;
}

// As ToAttribute, for a weight that the artifact will list under this name.
mlir::ElementsAttr NameWeight(mlir::MLIRContext* context, const std::string& name,
                              const HostTensor& tensor);

// Computes a value that is a named weight with its elements moved, padded with zeros or converted
// among floats. The weight can still be replaced afterwards. Null for any other value.
mlir::ElementsAttr FoldNamedWeight(mlir::Value value);

// Adds the steps that Pack takes.
void AddPackingSteps(mlir::RankedTensorType type, format::WeightPlace& place);

}  // namespace modelc

#endif  // MODELC_COMPILER_NAMED_WEIGHTS_H_
