// The entry function's signature. Tuples are flattened, and tokens dropped.
//
// With several devices, a port is one device's shard. A program that is written for each of its
// devices gets a new first dimension, along which their tensors are stacked.

#include "compiler/frontend/stablehlo/importer.h"

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "compiler/diagnostics.h"
#include "compiler/frontend/forced_sizes.h"
#include "compiler/frontend/stablehlo/op.h"
#include "dialects/stablehlo/dialects.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "runtime/status_macros.h"

namespace modelc::stablehlo {
namespace {

using mlir::Operation;

// One tensor of the signature.
struct Port {
  std::string name;
  mlir::RankedTensorType type;
  mlir::DictionaryAttr annotations;
  mlir::Value value;  // In the program.
  std::optional<int64_t> donated_to;
  Sharding sharding;
};

// With symbolic shapes, JAX names only the arguments of the function that main calls.
mlir::StringAttr NameOf(mlir::BlockArgument argument, const Translator& translator) {
  auto named = mlir::dyn_cast<mlir::NameLoc>(argument.getLoc());
  for (mlir::OpOperand& use : argument.getUses()) {
    Operation* callee = translator.Function(CalleeOf(use.getOwner()));
    if (named || !callee || use.getOperandNumber() >= callee->getRegion(0).getNumArguments())
      continue;
    named = mlir::dyn_cast<mlir::NameLoc>(
        callee->getRegion(0).getArgument(use.getOperandNumber()).getLoc());
  }
  return named ? named.getName() : nullptr;
}

// Ports keep the names that the program gives them, if those are distinct.
std::vector<Port> PortsOf(const Translator& translator, bool are_inputs) {
  Operation* function = translator.EntryFunction();
  mlir::Block& body = function->getRegion(0).front();
  const ValueRange values =
      are_inputs ? ValueRange(body.getArguments()) : ValueRange(body.back().getOperands());
  auto all = mlir::dyn_cast_if_present<mlir::ArrayAttr>(
      FindAttribute(function, are_inputs ? "arg_attrs" : "res_attrs"));
  std::vector<Port> ports;
  std::multiset<std::string> names;
  for (auto [index, value] : llvm::enumerate(values)) {
    auto annotations =
        all && index < all.size() ? mlir::dyn_cast<mlir::DictionaryAttr>(all[index]) : nullptr;
    if (!annotations) annotations = mlir::DictionaryAttr::get(function->getContext());
    mlir::StringAttr name = annotations.getAs<mlir::StringAttr>("jax.result_info");
    if (are_inputs) name = NameOf(body.getArgument(index), translator);
    for (mlir::RankedTensorType tensor : TensorsIn(value.getType())) {
      names.insert(ports.emplace_back(name ? name.str() : "", tensor, annotations, value).name);
    }
  }
  for (auto [index, port] : llvm::enumerate(ports)) {
    if (port.name.empty() || names.count(port.name) > 1)
      port.name = absl::StrCat(are_inputs ? "input_" : "output_", index);
  }
  return ports;
}

// The sharding with which all users of a value take it, through calls, if they agree.
mlir::Attribute ShardingOfUses(Value value, const Translator& translator, int depth = 0) {
  constexpr int kMaxDepth = 8;
  mlir::Attribute agreed;
  for (mlir::OpOperand& use : value.getUses()) {
    Operation* user = use.getOwner();
    const size_t index = use.getOperandNumber();
    Operation* callee = translator.Function(CalleeOf(user));
    const ValueRange next = callee ? ValueRange(callee->getRegion(0).getArguments())
                            : mlir::isa<mlir::UnrealizedConversionCastOp>(user)
                                ? ValueRange(user->getResults())
                                : ValueRange();
    auto list = mlir::dyn_cast_if_present<mlir::ArrayAttr>(FindAttribute(user, "in_shardings"));
    const mlir::Attribute own = list && index < list.size() ? list[index]
                                : index < next.size() && depth < kMaxDepth
                                    ? ShardingOfUses(next[index], translator, depth + 1)
                                    : nullptr;
    if (!own || (agreed && own != agreed)) return nullptr;
    agreed = own;
  }
  return agreed;
}

std::optional<Sharding> AnnotatedSharding(const Port& port, Placement& placement) {
  auto older = port.annotations.getAs<mlir::StringAttr>("mhlo.sharding");
  if (older && older != "{replicated}" && placement.partitions() > 1)
    placement.RefusePartitioning("'" + port.name + "' is sharded without Shardy");
  return placement.Read(port.annotations.get("sdy.sharding"));
}

DeclaredInput Declaration(const Port& port, const Placement& placement) {
  DeclaredInput input{port.name, *PortDType(port.type.getElementType()),
                      std::vector<DeclaredInput::Dim>()};
  if (placement.is_manual()) input.dims->push_back({placement.devices()});
  for (int64_t size : port.type.getShape()) {
    input.dims->push_back({mlir::ShapedType::isDynamic(size) ? std::nullopt : std::optional(size)});
  }
  return input;
}

// Gives each donated input the output that it asks for, or else any other of its type.
void Donate(mlir::func::FuncOp function, llvm::MutableArrayRef<Port> inputs,
            llvm::ArrayRef<Port> outputs) {
  std::vector<bool> taken(outputs.size(), false);
  auto donate = [&](size_t input, uint64_t output) {
    if (output >= outputs.size() || taken[output] ||
        outputs[output].sharding != inputs[input].sharding ||
        outputs[output].type.getElementType() != inputs[input].type.getElementType() ||
        function.getResultTypes()[output] != function.getArgumentTypes()[input]) {
      return false;
    }
    inputs[input].donated_to = output;
    taken[output] = true;
    return true;
  };
  for (auto [index, input] : llvm::enumerate(inputs)) {
    if (auto output = input.annotations.getAs<mlir::IntegerAttr>("tf.aliasing_output")) {
      donate(index, output.getValue().getLimitedValue());
    }
  }
  for (auto [index, input] : llvm::enumerate(inputs)) {
    auto is_donor = input.annotations.getAs<mlir::BoolAttr>("jax.buffer_donor");
    if (!is_donor || !is_donor.getValue() || input.donated_to) continue;
    for (size_t output = 0; output < outputs.size() && !donate(index, output);) ++output;
  }
}

absl::Status CheckOps(Translator& translator, Operation* entry) {
  const auto missing = translator.FindUnsupported(entry);
  if (missing.empty()) return absl::OkStatus();
  std::string list;
  for (const auto& [what, location] : missing) {
    const std::string place = Describe(location);
    absl::StrAppend(&list, list.empty() ? "" : "; ", what, place.empty() ? "" : " at ", place);
  }
  return absl::UnimplementedError("modelc does not support " + list);
}

class Signature {
 public:
  explicit Signature(const Translator& translator)
      : inputs_(PortsOf(translator, /*are_inputs=*/true)),
        outputs_(PortsOf(translator, /*are_inputs=*/false)) {}

  absl::StatusOr<std::vector<SizedInput>> SizedInputs(const Placement& placement,
                                                      ImportOptions options) const {
    auto declare = [&](const Port& port) { return Declaration(port, placement); };
    // Shards and collectives have fixed sizes.
    options.needs_fixed_sizes = options.needs_fixed_sizes || placement.devices() > 1;
    return SizeInputs(llvm::map_to_vector(inputs_, declare), options);
  }

  // Adds the function's arguments, and gives their parts.
  absl::StatusOr<Values> AddInputs(Translator& translator, llvm::ArrayRef<SizedInput> sized,
                                   Spelling spelling) {
    Placement& placement = translator.placement();
    Values parts;
    for (auto [port, input] : llvm::zip(inputs_, sized)) {
      std::optional<Sharding> sharding = AnnotatedSharding(port, placement);
      if (placement.is_manual())
        sharding = Sharding::ByRows(input.sizes.size(), placement.devices());
      if (!sharding && placement.has_shardings())
        sharding = placement.Read(ShardingOfUses(port.value, translator));
      port.sharding = sharding.value_or(Sharding());
      SizedInput own = input;
      if (!port.sharding.is_whole()) {
        const TensorSpec whole = {input.dtype, SizesRef(input.sizes).fixed().vec()};
        const std::optional<Shape> shard = port.sharding.ShardShape(whole.shape);
        if (!shard) {
          return absl::InvalidArgumentError(absl::StrCat(
              "input '", port.name, "' is ", whole.ToString(), ", which cannot be cut evenly into ",
              graph::Show(port.sharding.pieces), " shards"));
        }
        own.sizes = Sizes(ShapeRef(*shard));
      }
      parts.append(AddInput(translator, port, own, spelling));
    }
    return parts;
  }

  void Return(mlir::func::FuncOp function, mlir::ValueRange parts, Translator& translator) {
    graph::Builder& builder = translator.builder();
    Placement& placement = translator.placement();
    Values results;
    for (Port& port : outputs_) {
      Values own = parts.take_front(PartCount(port.type));
      parts = parts.drop_front(own.size());
      port.sharding = AnnotatedSharding(port, placement).value_or(placement.Of(own[0]));
      for (Value& part : own) {
        part = placement.is_manual() ? builder.Reshape(part, Join(1, graph::SizesOf(part)))
                                     : placement.Move(part, port.sharding);
      }
      const expand::Tensor tensor(builder, own);
      if (placement.is_manual())
        port.sharding = Sharding::ByRows(tensor.rank(), placement.devices());
      results.push_back(tensor.is_complex() ? expand::Stack({tensor.re, tensor.im}, tensor.rank())
                                            : tensor.re);
    }
    mlir::func::ReturnOp::create(builder.op_builder(), function.getLoc(), results);
    function.setType(builder.op_builder().getFunctionType(function.front().getArgumentTypes(),
                                                          mlir::ValueRange(results)));
    Donate(function, inputs_, outputs_);
    function.setAllArgAttrs(llvm::map_to_vector(inputs_, Attributes));
    function.setAllResultAttrs(llvm::map_to_vector(outputs_, Attributes));
  }

 private:
  static Values AddInput(Translator& translator, const Port& port, const SizedInput& input,
                         Spelling spelling) {
    graph::Builder& builder = translator.builder();
    mlir::MLIRContext* context = port.type.getContext();
    const TensorSpec element = TensorSpec{input.dtype}.AsReal();
    const Value argument = builder.op_builder().getBlock()->addArgument(
        graph::TensorOf(Join(input.sizes, element.shape), ElementType(context, element.dtype)),
        mlir::NameLoc::get(mlir::StringAttr::get(context, port.name)));
    Values parts = {argument};
    if (IsComplex(input.dtype)) {
      parts = {builder.SliceDim(argument, input.sizes.size(), 0, 1),
               builder.SliceDim(argument, input.sizes.size(), 1, 1)};
    } else if (port.sharding.is_whole()) {
      translator.known().AddArgument(argument, port.name, input.value, spelling);
    }
    Placement& placement = translator.placement();
    for (Value& part : parts) {
      part = builder.Reshape(part, SizesRef(input.sizes).drop_front(placement.is_manual()));
      if (placement.has_shardings()) part = placement.Mark(part, port.sharding);
    }
    return parts;
  }

  static mlir::DictionaryAttr Attributes(const Port& port) {
    mlir::Builder builder(port.type.getContext());
    mlir::NamedAttrList attributes({{graph::kNameAttribute, builder.getStringAttr(port.name)}});
    if (PartCount(port.type) == 2) attributes.set(graph::kComplexAttribute, builder.getUnitAttr());
    if (!port.sharding.is_whole())
      attributes.set(kShardingAttribute, port.sharding.ToAttribute(builder.getContext()));
    if (port.donated_to)
      attributes.set(graph::kDonatedAttribute, builder.getI64IntegerAttr(*port.donated_to));
    return attributes.getDictionary(builder.getContext());
  }

  std::vector<Port> inputs_, outputs_;
};

// Fills the module. Unless `inputs` has the inputs' sizes already, it receives them.
absl::Status Translate(mlir::ModuleOp source, const ImportOptions& options,
                       std::vector<SizedInput>& inputs, mlir::func::FuncOp function) {
  const FirstError error(source.getContext());
  mlir::OpBuilder op_builder = mlir::OpBuilder::atBlockEnd(&function.front());
  graph::Builder builder(op_builder, function.getLoc());
  Translator translator(source, builder);
  if (!builder.ok()) return error.ToStatus();
  if (const int64_t devices = translator.placement().devices(); devices > 1)
    function->getParentOp()->setAttr(graph::kDevicesAttribute,
                                     op_builder.getI64IntegerAttr(devices));
  Operation* entry = translator.EntryFunction();
  if (entry == nullptr)
    return absl::InvalidArgumentError("the program has no function called main");
  RETURN_IF_ERROR(CheckOps(translator, entry));

  Signature signature(translator);
  if (inputs.empty()) {
    ASSIGN_OR_RETURN(inputs, signature.SizedInputs(translator.placement(), options));
  }
  ASSIGN_OR_RETURN(const Values arguments,
                   signature.AddInputs(translator, inputs, options.spelling));
  const Values results = translator.Call(entry, arguments);
  if (builder.ok()) signature.Return(function, results, translator);
  return builder.ok() ? absl::OkStatus() : error.ToStatus();
}

}  // namespace

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(std::string_view bytes,
                                                         const ImportOptions& options,
                                                         mlir::MLIRContext* context) {
  const FirstError error(context);
  const mlir::OwningOpRef<mlir::ModuleOp> source = Parse(bytes, context);
  if (!source) return About("cannot read it as StableHLO", error.ToStatus());

  std::vector<SizedInput> inputs;
  for (int imports = 1;; ++imports) {
    mlir::OwningOpRef<mlir::ModuleOp> module =
        mlir::ModuleOp::create(mlir::UnknownLoc::get(context));
    mlir::OpBuilder builder(module->getRegion());
    auto function = mlir::func::FuncOp::create(builder, module->getLoc(), "main",
                                               builder.getFunctionType({}, {}));
    mlir::Block* block = function.addEntryBlock();
    const absl::Status status = Translate(*source, options, inputs, function);
    if (imports < kMostImports && ReplaceForcedSizes(*block, inputs)) continue;
    RETURN_IF_ERROR(status);
    return module;
  }
}

}  // namespace modelc::stablehlo
