#include "compiler/weight_ledger.h"

#include "compiler/mapped_file.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "runtime/artifact/format.h"

namespace modelc {
namespace {

// The checksum lets a file of all the model's weights hold this one too, if it is unchanged.
void SetRefusal(const std::string& reason, std::string_view bytes, format::NamedWeight& weight) {
  weight.set_refusal(reason);
  if (std::ssize(bytes) == SpecOf(weight).bytes()) weight.set_checksum(format::Checksum(bytes));
  LetGo(bytes);
}

}  // namespace

WeightLedger& WeightLedger::Of(mlir::MLIRContext* context) {
  // As an interface of a dialect, it lives as long as the context.
  auto* dialect = context->getLoadedDialect<mlir::BuiltinDialect>();
  auto* ledger = dialect->getRegisteredInterface<WeightLedger>();
  return ledger ? *ledger : dialect->addInterface<WeightLedger>();
}

WeightLedger::Record& WeightLedger::RecordFor(const std::string& name, const TensorSpec& spec) {
  const auto [position, is_new] = positions_.try_emplace(name, records_.size());
  if (is_new) records_.emplace_back();
  Record& record = records_[position->second];
  record.weight.set_name(name);
  record.weight.set_dtype(static_cast<uint32_t>(spec.dtype));
  record.weight.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
  return record;
}

void WeightLedger::Add(const std::string& name, const TensorSpec& spec,
                       mlir::DenseResourceElementsAttr value) {
  RecordFor(name, spec).value = value;
  AddDerived(value, {.name = name});
}

void WeightLedger::AddRefused(const std::string& name, const HostTensor& value,
                              const std::string& reason) {
  SetRefusal(reason, value.bytes(), RecordFor(name, value.spec()).weight);
}

void WeightLedger::AddDerived(mlir::DenseResourceElementsAttr constant, WeightOrigin origin) {
  origins_[constant.getRawHandle().getResource()] = std::move(origin);
}

const WeightOrigin* WeightLedger::OriginOf(mlir::Attribute constant) const {
  auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(constant);
  if (!resource) return nullptr;
  const auto found = origins_.find(resource.getRawHandle().getResource());
  return found == origins_.end() ? nullptr : &found->second;
}

void WeightLedger::NoteRead(mlir::Attribute constant) {
  if (const WeightOrigin* origin = OriginOf(constant))
    Refuse(origin->name, "its values were folded into other constants, a shape or the code");
}

void WeightLedger::Refuse(const std::string& name, const std::string& reason) {
  Record& record = records_[positions_.at(name)];
  if (!record.weight.refusal().empty()) return;
  // A finished variant may have given up the data.
  const llvm::ArrayRef<char> data = record.value.getData();
  SetRefusal(reason, {data.data(), data.size()}, record.weight);
}

std::vector<format::NamedWeight> WeightLedger::Describe() const {
  std::vector<format::NamedWeight> weights;
  weights.reserve(records_.size());
  for (const Record& record : records_) weights.push_back(record.weight);
  return weights;
}

}  // namespace modelc
