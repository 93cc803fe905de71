#include "compiler/frontend/onnx/importer.h"

#include "compiler/bounded_results.h"
#include "compiler/frontend/forced_sizes.h"
#include "compiler/frontend/onnx/parsing.h"
#include "compiler/frontend/onnx/scope.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "runtime/status_macros.h"

namespace modelc::onnx {
namespace {

absl::StatusOr<DType> ElementTypeOf(const ::onnx::ValueInfoProto& input) {
  if (!input.type().has_tensor_type())
    return absl::UnimplementedError("modelc only supports tensors as inputs");
  return DTypeFromOnnx(input.type().tensor_type().elem_type());
}

std::optional<std::vector<DeclaredInput::Dim>> DimsOf(const ::onnx::ValueInfoProto& input) {
  const auto& type = input.type().tensor_type();
  if (!type.has_shape()) return std::nullopt;
  std::vector<DeclaredInput::Dim> dims;
  for (const auto& dim : type.shape().dim()) {
    // Some exporters write an open size as -1 or "?".
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    dims.push_back({is_fixed ? std::optional(dim.dim_value()) : std::nullopt,
                    dim.dim_param() == "?" ? "" : dim.dim_param()});
  }
  return dims;
}

// Builds the model's function around its graph.
class Importer {
 public:
  Importer(const ::onnx::ModelProto& model, ModelFile& file, const ImportOptions& options,
           mlir::ModuleOp module)
      : model_(model),
        options_(options),
        translation_(file, options.spelling, module.getContext()),
        builder_(translation_.builder) {
    builder_.setInsertionPointToEnd(module.getBody());
    function_ = mlir::func::FuncOp::create(builder_, builder_.getUnknownLoc(), "main",
                                           builder_.getFunctionType({}, {}));
    builder_.setInsertionPointToEnd(function_.addEntryBlock());
  }

  // The first import of a model fills in `inputs`, and a later one takes them as they are.
  absl::Status Run(std::vector<SizedInput>& inputs) {
    const absl::Status status = Build(inputs);
    Refusals& refusals = translation_.refusals;
    if (absl::IsUnimplemented(status)) refusals.Add(status, "");
    return refusals.empty() ? status : refusals.ToStatus();
  }

  // Whether another import would be refused too, whatever its sizes.
  bool is_refused_for_good() const { return is_refused_for_good_; }
  mlir::Block& block() { return function_.front(); }

 private:
  absl::Status Build(std::vector<SizedInput>& inputs) {
    ASSIGN_OR_RETURN(const Body* body, translation_.file.structure.BodyOf(model_.graph()));
    RETURN_IF_ERROR(translation_.ListMissingOperators(*body));
    if (model_.opset_import().empty())
      return absl::InvalidArgumentError("the model names no opset: is the file cut short?");
    ASSIGN_OR_RETURN(const int64_t opset, OpsetOf(model_.opset_import(), 0));
    if (inputs.empty()) {
      ASSIGN_OR_RETURN(const std::vector<DeclaredInput> declared, Declarations(*body));
      ASSIGN_OR_RETURN(inputs, SizeInputs(declared, options_));
    }
    is_refused_for_good_ = !translation_.refusals.empty();
    AddInputs(*body, inputs);
    ASSIGN_OR_RETURN(
        const Items results,
        Scope(translation_, opset).Run(model_.graph(), ItemsOf(function_.getArguments())));
    RETURN_IF_ERROR(AddOutputs(*body, results));
    // All at once, since setting one copies those of all the others.
    function_.setAllArgAttrs(llvm::map_to_vector(body->inputs, [&](const std::string& name) {
      return builder_.getDictionaryAttr(
          builder_.getNamedAttr(graph::kNameAttribute, builder_.getStringAttr(name)));
    }));
    return absl::OkStatus();
  }

  mlir::Location Named(const std::string& name) {
    return mlir::NameLoc::get(builder_.getStringAttr(name));
  }

  // An input that is refused counts as a float, so that the rest of the model can be looked at.
  absl::StatusOr<std::vector<DeclaredInput>> Declarations(const Body& body) {
    std::vector<DeclaredInput> declared;
    for (const auto& input : model_.graph().input()) {
      if (declared.size() == body.inputs.size() || input.name() != body.inputs[declared.size()])
        continue;
      const std::string place = "input '" + input.name() + "'";
      const absl::StatusOr<DType> dtype = About(place, ElementTypeOf(input));
      if (!dtype.ok() && !absl::IsUnimplemented(dtype.status())) return dtype.status();
      if (!dtype.ok()) translation_.refusals.Add(dtype.status(), place);
      declared.push_back({input.name(), dtype.value_or(DType::kF32), DimsOf(input)});
    }
    return declared;
  }

  void AddInputs(const Body& body, llvm::ArrayRef<SizedInput> inputs) {
    for (auto [name, input] : llvm::zip(body.inputs, inputs)) {
      const mlir::Type element = ElementType(builder_.getContext(), input.dtype);
      const Value argument =
          block().addArgument(graph::TensorOf(input.sizes, element), Named(name));
      translation_.known.AddArgument(argument, name, input.value, options_.spelling);
    }
  }

  absl::Status AddOutputs(const Body& body, const Items& items) {
    Values results(items.size());
    llvm::SmallVector<mlir::NamedAttrList> attributes(items.size());
    for (auto [index, name, item] : llvm::enumerate(body.outputs, items)) {
      if (!item.tensor) {
        return absl::UnimplementedError("output '" + name +
                                        "': modelc only supports tensors as outputs");
      }
      results[index] = item.tensor;
      attributes[index].set(graph::kNameAttribute, builder_.getStringAttr(name));
    }
    // With fixed inputs, the shapes of the outputs that have bounds follow the model's own outputs.
    const bool has_open_input = llvm::any_of(function_.getArguments(), graph::IsOpen<Value>);
    for (auto [index, name, item] : llvm::enumerate(body.outputs, items)) {
      if (has_open_input || !graph::IsOpen(item.tensor) || !HasBound(graph::TypeOf(item.tensor)))
        continue;
      graph::Builder builder(builder_, Named(name));
      auto scalar = [&](Size size) { return Expr{&builder, builder.SizeValue(size)}; };
      attributes[index].set(kShapeFromAttribute, builder_.getI64IntegerAttr(results.size()));
      results.push_back(expand::Stack(llvm::map_to_vector(SizesOf(item.tensor), scalar), 0));
      attributes.emplace_back().set(graph::kNameAttribute, builder_.getStringAttr(name + ".shape"));
    }
    mlir::func::ReturnOp::create(builder_, builder_.getUnknownLoc(), results);
    function_.setType(
        builder_.getFunctionType(function_.front().getArgumentTypes(), ValueRange(results)));
    function_.setAllResultAttrs(llvm::map_to_vector(attributes, [&](mlir::NamedAttrList& list) {
      return list.getDictionary(builder_.getContext());
    }));
    return absl::OkStatus();
  }

  const ::onnx::ModelProto& model_;
  const ImportOptions& options_;
  Translation translation_;
  mlir::OpBuilder& builder_;
  mlir::func::FuncOp function_;
  bool is_refused_for_good_ = false;
};

}  // namespace

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(std::string_view bytes,
                                                         const ImportOptions& options,
                                                         mlir::MLIRContext* context) {
  ::onnx::ModelProto model;
  RETURN_IF_ERROR(ParseModel(bytes, model));
  ModelFile file(model, options.path);
  std::vector<SizedInput> inputs;
  for (int imports = 1;; ++imports) {
    mlir::OwningOpRef<mlir::ModuleOp> module =
        mlir::ModuleOp::create(mlir::UnknownLoc::get(context));
    Importer importer(model, file, options, *module);
    const absl::Status status = importer.Run(inputs);
    // A size that was in the way may be among those that are now fixed.
    if (imports < kMostImports && !importer.is_refused_for_good() &&
        ReplaceForcedSizes(importer.block(), inputs))
      continue;
    RETURN_IF_ERROR(status);
    return module;
  }
}

}  // namespace modelc::onnx
