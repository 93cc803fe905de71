// Imports the nodes of a graph, a subgraph or a call of a model-local function.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_SCOPE_H_
#define MODELC_COMPILER_FRONTEND_ONNX_SCOPE_H_

#include "compiler/diagnostics.h"
#include "compiler/frontend/onnx/drafts.h"
#include "compiler/frontend/onnx/node.h"
#include "compiler/frontend/onnx/refusals.h"
#include "compiler/frontend/onnx/structure.h"
#include "compiler/frontend/onnx/tensors.h"
#include "compiler/frontend/op_budget.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace modelc::onnx {

// What outlasts one import of a model. A tensor's data can be taken out of its proto only once.
struct ModelFile {
  ModelFile(const ::onnx::ModelProto& model, const std::string& path)
      : structure(model), tensors(path) {}

  Structure structure;
  TensorReader tensors;
  std::map<const void*, mlir::ElementsAttr> initializers;
};

// What all scopes of one import share.
struct Translation {
  Translation(ModelFile& file, Spelling spelling, mlir::MLIRContext* context)
      : file(file), spelling(spelling), builder(context) {}

  // Adds all the operators that modelc lacks to `refusals`. A branch of an If is looked at only
  // when it is imported, since the shapes may rule it out.
  absl::Status ListMissingOperators(const Body& body);

  ModelFile& file;
  Spelling spelling;
  KnownValues known;
  KnownSizes sizes{known};
  Draws draws;
  Refusals refusals;
  mlir::OpBuilder builder;
  OpBudget budget{builder};
  Drafts drafts;
  int64_t depth = 0;
  bool is_drafting = false;
  // Whether the last node failed only because a size was open, or a value was not known.
  bool lacks_value = false;
};

using OpsetImports = google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto>;

// Of the default domain.
absl::StatusOr<int64_t> OpsetOf(const OpsetImports& imports, int64_t fallback);

class Scope : public Surroundings {
 public:
  // It builds at the translation's insertion point.
  Scope(Translation& translation, int64_t opset)
      : translation_(translation), opset_(opset), block_(translation.builder.getBlock()) {}

  // The model's own graph goes on past a node that is refused, to find what else is. The
  // translation's refusals then have it all, and the results mean nothing.
  absl::StatusOr<Items> Run(const ::onnx::GraphProto& graph, const Items& arguments);

  int64_t opset() const override { return opset_; }
  KnownValues& known() override { return translation_.known; }
  KnownSizes& sizes() override { return translation_.sizes; }
  Draws& draws() override { return translation_.draws; }
  Value& NonZeroOf(Value tensor) override { return non_zeros_[tensor]; }
  absl::StatusOr<HostTensor> Read(const ::onnx::AttributeProto& attribute) override;
  std::optional<Items> Inline(const ::onnx::GraphProto& graph, const Items& arguments) override;
  std::optional<Items> Draft(const ::onnx::GraphProto& graph, const Items& arguments) override;
  bool is_drafting() const override { return translation_.is_drafting; }
  Value Opaque(mlir::Type type) override;

 private:
  using Initializer = std::variant<const ::onnx::TensorProto*, const ::onnx::SparseTensorProto*>;

  absl::StatusOr<Items> Run(const Body& body, const Items& arguments);
  absl::StatusOr<Items> RunInside(const ::onnx::GraphProto& graph, const Items& arguments);
  absl::StatusOr<Item> Find(const std::string& name);
  absl::StatusOr<Value> Materialise(const std::string& name, Initializer initializer);
  absl::Status AddNode(const ::onnx::NodeProto& proto);
  void GoOnAfter(const ::onnx::NodeProto& proto, const absl::Status& error);
  Attributes AttributesOf(const ::onnx::NodeProto& proto) const;
  absl::StatusOr<Items> Call(const ::onnx::FunctionProto& function, const ::onnx::NodeProto& proto,
                             Items inputs);
  absl::StatusOr<Items> Expand(const ::onnx::NodeProto& proto, Items inputs);
  mlir::Location Named(const std::string& name) const;

  Translation& translation_;
  int64_t opset_;
  mlir::Block* block_;
  Scope* outer_ = nullptr;
  // Within a function: the attributes of the call, and its name for those of the nodes.
  Attributes given_attributes_;
  std::string prefix_;
  llvm::StringMap<Initializer> initializers_;
  llvm::StringMap<absl::StatusOr<Item>> items_;
  // The values that stand in for those of a refused node, and all that is made of them.
  llvm::StringSet<> guessed_;
  llvm::DenseMap<Value, Value> non_zeros_;
  absl::Status failure_;  // Of a subgraph.
};

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_SCOPE_H_
