// Follows a model's named weights through the compiler, so that the runtime can replace them.
//
// Each such weight is a resource blob of its own, and so is whatever named_weights.h makes of one
// by moving or rounding its elements. The ledger knows the steps that lead to each of those blobs.
//
// Any other use of a weight's values could reach the code or another constant, unseen. So ToTensor,
// through which all values are read, tells the ledger, and that weight can no longer be replaced.
// A pass that knows nothing of this is therefore safe.

#ifndef MODELC_COMPILER_WEIGHT_LEDGER_H_
#define MODELC_COMPILER_WEIGHT_LEDGER_H_

#include <map>
#include <string>
#include <vector>

#include "compiler/host_tensor.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectInterface.h"
#include "runtime/artifact/manifest.pb.h"

namespace modelc {

// How a constant comes from a named weight.
struct WeightOrigin {
  std::string name;
  format::WeightPlace packing;  // Without an offset.
};

// A context has one, which serves all the variants of its model.
class WeightLedger : public mlir::DialectInterface::Base<WeightLedger> {
 public:
  explicit WeightLedger(mlir::Dialect* dialect) : Base(dialect) {}

  static WeightLedger& Of(mlir::MLIRContext* context);

  // Adds a weight that may be replaced, unless something reads it.
  void Add(const std::string& name, const TensorSpec& spec, mlir::DenseResourceElementsAttr value);
  void AddRefused(const std::string& name, const HostTensor& value, const std::string& reason);
  void AddDerived(mlir::DenseResourceElementsAttr constant, WeightOrigin origin);

  // Null for any other constant. It lasts until the next is added.
  const WeightOrigin* OriginOf(mlir::Attribute constant) const;
  // Something depends on the values of this constant.
  void NoteRead(mlir::Attribute constant);
  // The first reason stands.
  void Refuse(const std::string& name, const std::string& reason);

  // In the order in which they were added, and without their places.
  std::vector<format::NamedWeight> Describe() const;

 private:
  struct Record {
    format::NamedWeight weight;
    mlir::DenseResourceElementsAttr value;  // Null if it was refused from the start.
  };

  Record& RecordFor(const std::string& name, const TensorSpec& spec);

  std::vector<Record> records_;
  std::map<std::string, size_t> positions_;
  llvm::DenseMap<const void*, WeightOrigin> origins_;  // By resource.
};

}  // namespace modelc

#endif  // MODELC_COMPILER_WEIGHT_LEDGER_H_
