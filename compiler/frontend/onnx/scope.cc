#include "compiler/frontend/onnx/scope.h"

#include "absl/strings/str_format.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/named_weights.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"
#include "runtime/status_macros.h"

namespace modelc::onnx {
namespace {

using ::onnx::GraphProto;
using ::onnx::NodeProto;

constexpr int64_t kOldestOpset = 7, kNewestOpset = 29;

absl::Status TooManyOps() {
  return absl::UnimplementedError("modelc does not support " + OpBudget::Excess());
}

// What modelc does not support when an operator meets the error, and what to do about that.
std::string Lacking(const SizeError& error, Spelling spelling) {
  if (error.size().is_fixed()) {
    return absl::StrCat("these open sizes (", error.what(), "): fix them with ",
                        Spell(spelling, Option::kDim));
  }
  Sizes symbols;
  error.size().AddSymbolsTo(symbols);
  std::set<std::string> names;
  for (const Size symbol : symbols) {
    if (symbol.AsSymbol()->number != 0) return "a computed size where it needs a fixed one";
    names.insert(symbol.AsSymbol()->name);
  }
  return "the open size " + error.size().ToString() + ": give " + OptionsThatFix(names, spelling);
}

}  // namespace

absl::StatusOr<int64_t> OpsetOf(const OpsetImports& imports, int64_t fallback) {
  for (const auto& opset : imports) {
    if (!IsDefaultDomain(opset.domain())) continue;
    if (opset.version() >= kOldestOpset && opset.version() <= kNewestOpset) return opset.version();
    return absl::UnimplementedError(absl::StrFormat(
        "the model has opset %d, but modelc reads %d to %d: convert it with onnx.version_converter",
        opset.version(), kOldestOpset, kNewestOpset));
  }
  return fallback;
}

absl::Status Translation::ListMissingOperators(const Body& body) {
  llvm::SetVector<const Body*> bodies;
  bodies.insert(&body);
  auto add = [&](const auto& inner) -> absl::Status {
    ASSIGN_OR_RETURN(const Body* found, file.structure.BodyOf(inner));
    bodies.insert(found);
    return absl::OkStatus();
  };
  for (size_t next = 0; next < bodies.size();) {
    for (const NodeProto* node : bodies[next++]->nodes) {
      if (const auto* function = file.structure.FunctionOf(*node)) {
        RETURN_IF_ERROR(add(*function));
      } else if (!FindOperator(OperatorOf(*node))) {
        refusals.AddOperator(OperatorOf(*node), "node '" + NameOf(*node) + "'");
      }
      for (const auto& attribute : node->attribute()) {
        if (attribute.has_g() && node->op_type() != "If") RETURN_IF_ERROR(add(attribute.g()));
      }
    }
  }
  return absl::OkStatus();
}

mlir::Location Scope::Named(const std::string& name) const {
  return mlir::NameLoc::get(translation_.builder.getStringAttr(prefix_ + name));
}

absl::StatusOr<Items> Scope::Run(const GraphProto& graph, const Items& arguments) {
  for (const auto& tensor : graph.initializer()) initializers_[tensor.name()] = &tensor;
  for (const auto& tensor : graph.sparse_initializer())
    initializers_[tensor.values().name()] = &tensor;
  ASSIGN_OR_RETURN(const Body* body, translation_.file.structure.BodyOf(graph));
  return Run(*body, arguments);
}

absl::StatusOr<Items> Scope::Run(const Body& body, const Items& arguments) {
  const llvm::SaveAndRestore deeper(translation_.depth, translation_.depth + 1);
  if (translation_.depth > limits::kCallDepth) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "functions and subgraphs nest more than %d deep: does a function call itself?",
        limits::kCallDepth));
  }
  if (!translation_.budget.Has(translation_.file.structure.InlinedNodes(body))) return TooManyOps();
  if (arguments.size() != body.inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a subgraph or function takes %d inputs, but gets %d", body.inputs.size(),
                        arguments.size()));
  }
  for (auto [name, argument] : llvm::zip(body.inputs, arguments)) items_[name] = argument;
  for (const NodeProto* node : body.nodes) {
    const absl::Status status = AddNode(*node);
    if (status.ok()) continue;
    if (translation_.depth > 1) {
      if (!is_drafting()) RETURN_IF_ERROR(translation_.ListMissingOperators(body));
      return status;
    }
    const bool is_first_error = translation_.refusals.empty() && !absl::IsUnimplemented(status);
    if (is_first_error || status == TooManyOps()) return status;
    GoOnAfter(*node, status);
  }
  Items results;
  for (const std::string& name : body.outputs) {
    ASSIGN_OR_RETURN(results.emplace_back(), About("an output", Find(name)));
  }
  return results;
}

// Most operators give a result like their first input, so that stands in for the node's outputs.
// Since it is only a guess, errors about shapes mean nothing from here on.
void Scope::GoOnAfter(const NodeProto& proto, const absl::Status& error) {
  const bool is_guessed =
      llvm::any_of(proto.input(), [&](auto& name) { return guessed_.contains(name); });
  if (absl::IsUnimplemented(error) && !(is_guessed && translation_.lacks_value))
    translation_.refusals.Add(error, "node '" + NameOf(proto) + "'");
  failure_ = absl::OkStatus();
  const Item first = proto.input().empty() ? Item() : Find(proto.input(0)).value_or(Item());
  const mlir::Type type = first.tensor ? first.tensor.getType()
                                       : graph::TensorOf({}, translation_.builder.getF32Type());
  for (const std::string& output : proto.output()) {
    if (output.empty()) continue;
    items_[output] = Item(Opaque(type));
    guessed_.insert(output);
  }
}

absl::StatusOr<Items> Scope::RunInside(const GraphProto& graph, const Items& arguments) {
  Scope inner(translation_, opset_);
  inner.outer_ = this;
  inner.given_attributes_ = given_attributes_;
  inner.prefix_ = prefix_;
  return inner.Run(graph, arguments);
}

std::optional<Items> Scope::Inline(const GraphProto& graph, const Items& arguments) {
  absl::StatusOr<Items> results = RunInside(graph, arguments);
  failure_.Update(results.status());
  return results.ok() ? std::optional(std::move(*results)) : std::nullopt;
}

std::optional<Items> Scope::Draft(const GraphProto& graph, const Items& arguments) {
  mlir::OpBuilder& ops = translation_.builder;
  const mlir::OpBuilder::InsertionGuard guard(ops);
  const llvm::SaveAndRestore drafting(translation_.is_drafting, true);
  // It is built in a region where the subgraph would be, so it knows the same sizes, and then
  // moved.
  auto holder = graph::WhileOp::create(ops, ops.getUnknownLoc(), mlir::TypeRange(), ValueRange());
  ops.createBlock(&holder.getBody());
  absl::StatusOr<Items> results = RunInside(graph, arguments);
  holder->moveBefore(&translation_.drafts.block(), translation_.drafts.block().end());
  return results.ok() ? std::optional(std::move(*results)) : std::nullopt;
}

Value Scope::Opaque(mlir::Type type) {
  return translation_.drafts.block().addArgument(type, translation_.builder.getUnknownLoc());
}

absl::StatusOr<HostTensor> Scope::Read(const ::onnx::AttributeProto& attribute) {
  return attribute.has_sparse_tensor() ? translation_.file.tensors.Read(attribute.sparse_tensor())
                                       : translation_.file.tensors.Read(attribute.t());
}

absl::StatusOr<Value> Scope::Materialise(const std::string& name, Initializer initializer) {
  mlir::OpBuilder& ops = translation_.builder;
  const void* key = std::visit([](const void* proto) { return proto; }, initializer);
  mlir::ElementsAttr& elements = translation_.file.initializers[key];
  if (!elements) {
    auto read = [&](const auto* proto) { return translation_.file.tensors.Read(*proto); };
    ASSIGN_OR_RETURN(const HostTensor tensor, std::visit(read, initializer));
    // Those of different subgraphs may have one name.
    elements =
        outer_ ? ToAttribute(ops.getContext(), tensor) : NameWeight(ops.getContext(), name, tensor);
  }
  // Its first use may be in a loop, a branch or a draft, and a later one outside.
  const mlir::OpBuilder::InsertionGuard guard(ops);
  if (ops.getBlock() != block_) ops.setInsertionPointToStart(block_);
  const FirstError error(ops.getContext());
  graph::Builder builder(ops, Named(name));
  const Value constant = builder.Constant(elements);
  return builder.ok() ? absl::StatusOr<Value>(constant) : error.ToStatus();
}

absl::StatusOr<Item> Scope::Find(const std::string& name) {
  if (items_.contains(name)) return items_[name];
  if (initializers_.contains(name)) {
    ASSIGN_OR_RETURN(const Value constant,
                     About("initializer '" + name + "'", Materialise(name, initializers_[name])));
    return items_[name] = Item(constant);
  }
  return outer_ ? outer_->Find(name)
                : absl::InvalidArgumentError("nothing computes '" + name + "'");
}

Attributes Scope::AttributesOf(const NodeProto& proto) const {
  Attributes attributes;
  for (const auto& attribute : proto.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (given_attributes_.contains(attribute.ref_attr_name())) {
      attributes[attribute.name()] = given_attributes_.at(attribute.ref_attr_name());
    }
  }
  return attributes;
}

absl::StatusOr<Items> Scope::Call(const ::onnx::FunctionProto& function, const NodeProto& proto,
                                  Items inputs) {
  ASSIGN_OR_RETURN(const int64_t opset, OpsetOf(function.opset_import(), opset_));
  ASSIGN_OR_RETURN(const Body* body, translation_.file.structure.BodyOf(function));
  Scope callee(translation_, opset);
  callee.prefix_ = prefix_ + NameOf(proto) + "/";
  callee.given_attributes_ = AttributesOf(proto);
  for (const auto& fallback : function.attribute_proto())
    callee.given_attributes_.try_emplace(fallback.name(), &fallback);
  inputs.resize(std::max(inputs.size(), body->inputs.size()));
  return callee.Run(*body, inputs);
}

absl::StatusOr<Items> Scope::Expand(const NodeProto& proto, Items inputs) {
  const Operator* op = FindOperator(OperatorOf(proto));
  if (op == nullptr) return Refusals::Listed();
  const FirstError error(translation_.builder.getContext());
  Node node(proto, AttributesOf(proto), std::move(inputs), *this, translation_.builder,
            Named(NameOf(proto)));
  Items results;
  try {
    results = op->Expand(node);
    translation_.lacks_value |= node.lacks_value();
  } catch (const SizeError& problem) {
    node.Unsupported(Lacking(problem, translation_.spelling));
    translation_.lacks_value = true;
  }
  node.RefuseUnread();
  for (const Item& result : results) {
    if (result.tensor && graph::RankOf(result.tensor) > limits::kRank)
      node.Unsupported("more than " + llvm::Twine(limits::kRank) + " dimensions");
  }
  RETURN_IF_ERROR(failure_);
  if (!node.ok()) return error.ToStatus();
  return results;
}

absl::Status Scope::AddNode(const NodeProto& proto) {
  if (!translation_.budget.TakeOne()) return TooManyOps();
  translation_.lacks_value = false;
  const std::string name = prefix_ + NameOf(proto);
  bool is_guessed = false;
  Items inputs;
  for (const std::string& input : proto.input()) {
    inputs.emplace_back();
    if (input.empty()) continue;
    is_guessed |= guessed_.contains(input);
    ASSIGN_OR_RETURN(inputs.back(), About("node '" + name + "'", Find(input)));
  }
  // What is made of a guess is a draft, so that what it requires of sizes does not count.
  std::optional<mlir::OpBuilder::InsertionGuard> aside;
  const llvm::SaveAndRestore drafting(translation_.is_drafting, is_drafting() || is_guessed);
  if (is_guessed) {
    aside.emplace(translation_.builder);
    translation_.builder.setInsertionPointToEnd(&translation_.drafts.block());
  }
  const ::onnx::FunctionProto* function = translation_.file.structure.FunctionOf(proto);
  ASSIGN_OR_RETURN(const Items results, function ? Call(*function, proto, std::move(inputs))
                                                 : Expand(proto, std::move(inputs)));
  for (auto [index, output] : llvm::enumerate(proto.output())) {
    if (is_guessed && !output.empty()) guessed_.insert(output);
    if (index < results.size()) {
      items_[output] = results[index];
    } else {
      items_[output] = absl::UnimplementedError(absl::StrFormat(
          "modelc does not support output %d of %s, at node '%s'", index, proto.op_type(), name));
    }
  }
  return absl::OkStatus();
}

}  // namespace modelc::onnx
