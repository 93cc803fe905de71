// The weights section of an artifact.
//
// Layout assignment only notes how a large constant is to be packed. Its elements move once, from
// where the importer left them straight into the section, so a model is never in memory twice.

#ifndef MODELC_COMPILER_WEIGHTS_H_
#define MODELC_COMPILER_WEIGHTS_H_

#include <optional>
#include <unordered_map>

#include "compiler/host_tensor.h"
#include "compiler/weight_ledger.h"
#include "dialects/plan/ops.h"

namespace modelc {

// On a constant whose own resource has no data, and then on its plan.weights: the row-major value
// and the type to pack it as.
inline constexpr llvm::StringLiteral kPacksAttribute = "graph.packs";

// A row-major constant as `type`.
graph::ConstantOp PackLater(mlir::OpBuilder& builder, graph::ConstantOp constant,
                            mlir::RankedTensorType type);

class WeightsSection {
 public:
  // Returns their offset, which equal weights share. Nothing if their data was left out.
  std::optional<uint64_t> Add(plan::WeightsOp op);

  uint64_t bytes() const { return bytes_; }
  // `section` holds zeros.
  void WriteTo(char* section) const;
  // Lists the model's named weights, with their places in the section.
  void ListNamed(mlir::MLIRContext* context, format::Manifest& manifest) const;

 private:
  struct Entry {
    HostTensor elements;  // Row-major. A splat has only one.
    mlir::RankedTensorType type;
    uint64_t offset;
    std::optional<WeightOrigin> origin;  // Of the first constant that was added with these bytes.
  };

  std::unordered_multimap<size_t, Entry> by_hash_;
  uint64_t bytes_ = 0;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_WEIGHTS_H_
